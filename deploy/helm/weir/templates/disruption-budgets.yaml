{{- range $component := list "server" "worker" }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  {{- include "weir.metadata" (list $ $component) | nindent 2 }}
spec:
  maxUnavailable: {{ (get $.Values $component).maxUnavailable }}
  selector:
    matchLabels: {app: {{ include "weir.name" (list $ $component) }}}
{{- end }}
