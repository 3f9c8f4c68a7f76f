{{- if .Values.serviceMonitor.enabled }}
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  {{- include "weir.metadata" (list $ "metrics") | nindent 2 }}
    {{- with .Values.serviceMonitor.labels }}
    {{- toYaml . | nindent 4 }}
    {{- end }}
spec:
  # The headless Service selects the same workers, and would have each scraped twice.
  selector:
    matchExpressions:
      - key: app
        operator: In
        values: [{{ include "weir.name" (list $ "server") }}, {{ include "weir.name" (list $ "worker") }}]
  endpoints:
    - {port: http, path: /metrics, interval: {{ quote .Values.serviceMonitor.interval }}}
{{- end }}
