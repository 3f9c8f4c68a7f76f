{{- $server := list $ "server" -}}
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "weir.metadata" $server | nindent 2 }}
spec:
  replicas: {{ .Values.server.replicas }}
  selector:
    matchLabels: {app: {{ include "weir.name" $server }}}
  template:
    metadata:
      {{- include "weir.podMetadata" $server | nindent 6 }}
    spec:
      {{- include "weir.podSpec" $server | nindent 6 }}
      containers:
        - name: weir
          {{- include "weir.container" $server | nindent 10 }}
          command: {{ concat (list "weir" "serve" "--listen=:8080") .Values.server.extraArgs | toJson }}
          env:
            {{ include "weir.secretVariable" (list $ "WEIR_DATABASE" "database") }}
            {{ include "weir.secretVariable" (list $ "WEIR_ADMIN_TOKEN" "admin-token") }}
            {{ include "weir.secretVariable" (list $ "WEIR_WORKER_TOKEN" "worker-token") }}
            {{- range .Values.server.extraEnv }}
            - {{ toJson . }}
            {{- end }}
          ports:
            - {name: http, containerPort: 8080}
          # Migrations run before the port opens.
          startupProbe: {httpGet: {path: /healthz, port: http}, periodSeconds: 2, failureThreshold: 150}
          livenessProbe: {httpGet: {path: /healthz, port: http}, timeoutSeconds: 5}
          # Not /readyz: while Postgres is down, a new worker must still find a server to give it rules.
          readinessProbe: {httpGet: {path: /healthz, port: http}, periodSeconds: 5, timeoutSeconds: 5}
---
apiVersion: v1
kind: Service
metadata:
  {{- include "weir.metadata" $server | nindent 2 }}
spec:
  selector: {app: {{ include "weir.name" $server }}}
  ports:
    - {name: http, port: 8080}
