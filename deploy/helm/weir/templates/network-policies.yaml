{{- if .Values.networkPolicy.enabled }}
{{- $server := list $ "server" }}
{{- $worker := list $ "worker" }}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  {{- include "weir.metadata" $server | nindent 2 }}
spec:
  podSelector: {matchLabels: {app: {{ include "weir.name" $server }}}}
  policyTypes: [Ingress]
  ingress:
    - ports: [{port: 8080}]
      from:
        - podSelector: {matchLabels: {app: {{ include "weir.name" $worker }}}}
        {{- range .Values.networkPolicy.serverFrom }}
        - {{ toJson . }}
        {{- end }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  {{- include "weir.metadata" $worker | nindent 2 }}
spec:
  podSelector: {matchLabels: {app: {{ include "weir.name" $worker }}}}
  policyTypes: [Ingress]
  ingress:
    - ports: [{port: 8081}, {port: 8082}]
      from: {{ toJson .Values.networkPolicy.workerFrom }}
{{- end }}
