{{- $worker := list $ "worker" -}}
{{- $name := include "weir.name" $worker -}}
{{- $values := .Values.worker -}}
# A StatefulSet, so that a rescheduled worker still has its saved rules while no server responds.
apiVersion: apps/v1
kind: StatefulSet
metadata:
  {{- include "weir.metadata" $worker | nindent 2 }}
spec:
  {{- if not $values.autoscaling.enabled }}
  replicas: {{ $values.replicas }}
  {{- else }}
  {{- with lookup "apps/v1" "StatefulSet" .Release.Namespace $name }}
  # The current count. An upgrade that removed the field would scale the workers down to 1.
  replicas: {{ .spec.replicas }}
  {{- end }}
  {{- end }}
  serviceName: {{ $name }}-pods
  podManagementPolicy: Parallel
  selector:
    matchLabels: {app: {{ $name }}}
  template:
    metadata:
      {{- include "weir.podMetadata" $worker | nindent 6 }}
    spec:
      {{- include "weir.podSpec" $worker | nindent 6 }}
      # The drain delay, 15 s for requests in flight, and 15 s for the final report and save.
      terminationGracePeriodSeconds: {{ add $values.drainDelaySeconds 30 }}
      containers:
        - name: limiterd
          {{- include "weir.container" $worker | nindent 10 }}
          command:
            - limiterd
            - --server=http://{{ include "weir.name" (list $ "server") }}:8080
            - --listen=:8081
            - --rls-listen=:8082
            - --data=/data
            - --drain-delay={{ $values.drainDelaySeconds }}s
            {{- with $values.ruleMetrics }}
            - --rule-metrics={{ . }}
            {{- end }}
            {{- range $values.extraArgs }}
            - {{ quote . }}
            {{- end }}
          env:
            - {name: WEIR_WORKER_ID, valueFrom: {fieldRef: {fieldPath: metadata.name}}}
            {{ include "weir.secretVariable" (list $ "WEIR_TOKEN" "worker-token") }}
            {{ include "weir.secretVariable" (list $ "WEIR_CHECK_TOKEN" "check-token") }}
            {{ include "weir.secretVariable" (list $ "WEIR_REDIS" "redis") }}
            {{- with $values.trustedProxies }}
            - {name: WEIR_TRUSTED_PROXY, value: {{ join "," . | quote }}}
            {{- end }}
            {{- range $values.extraEnv }}
            - {{ toJson . }}
            {{- end }}
          ports:
            - {name: http, containerPort: 8081}
            - {name: grpc, containerPort: 8082}
          # No probe depends on Redis or on a server: a worker with rules keeps deciding without them.
          # The startup probe allows five minutes to load the saved counters.
          startupProbe: {httpGet: {path: /healthz, port: http}, periodSeconds: 2, failureThreshold: 150}
          livenessProbe: {httpGet: {path: /healthz, port: http}, timeoutSeconds: 5}
          readinessProbe: {httpGet: {path: /readyz, port: http}, periodSeconds: 2, timeoutSeconds: 2}
          volumeMounts:
            - {name: data, mountPath: /data}
  {{- if $values.persistence.enabled }}
  volumeClaimTemplates:
    - metadata: {name: data}
      spec:
        accessModes: [ReadWriteOnce]
        resources: {requests: {storage: {{ quote $values.persistence.size }}}}
        {{- with $values.persistence.storageClassName }}
        storageClassName: {{ quote . }}
        {{- end }}
  {{- else }}
      volumes:
        - {name: data, emptyDir: {}}
  {{- end }}
---
apiVersion: v1
kind: Service
metadata:
  {{- include "weir.metadata" $worker | nindent 2 }}
spec:
  selector: {app: {{ $name }}}
  ports:
    - {name: http, port: 8081}
    - {name: grpc, port: 8082, appProtocol: grpc}
---
# One address for each worker, for balancers such as Envoy that spread calls themselves.
apiVersion: v1
kind: Service
metadata:
  {{- include "weir.metadata" (list $ "worker-pods") | nindent 2 }}
spec:
  clusterIP: None
  selector: {app: {{ $name }}}
  ports:
    - {name: http, port: 8081}
    - {name: grpc, port: 8082, appProtocol: grpc}
