{{/* The templates below take (list $ COMPONENT), where COMPONENT is "server" or "worker". */}}

{{/* The name of the component's resources, and the value of its selector label `app`. */}}
{{- define "weir.name" -}}
{{- printf "%s-%s" (first .).Release.Name (last .) -}}
{{- end }}

{{- define "weir.labels" -}}
app: {{ include "weir.name" . }}
app.kubernetes.io/name: weir
app.kubernetes.io/instance: {{ (first .).Release.Name | quote }}
app.kubernetes.io/component: {{ last . }}
app.kubernetes.io/managed-by: {{ (first .).Release.Service }}
{{- end }}

{{- define "weir.metadata" -}}
name: {{ include "weir.name" . }}
namespace: {{ (first .).Release.Namespace | quote }}
labels:
  {{- include "weir.labels" . | nindent 2 }}
{{- end }}

{{- define "weir.podMetadata" -}}
labels:
  {{- include "weir.labels" . | nindent 2 }}
{{- with (get (first .).Values (last .)).podAnnotations }}
annotations: {{ toJson . }}
{{- end }}
{{- end }}

{{- define "weir.podSpec" -}}
automountServiceAccountToken: false
# Kubernetes would otherwise add WEIR_… variables of its own, named after the Services.
enableServiceLinks: false
securityContext:
  runAsNonRoot: true
  fsGroup: 65532
  seccompProfile: {type: RuntimeDefault}
topologySpreadConstraints:
  - maxSkew: 1
    topologyKey: kubernetes.io/hostname
    whenUnsatisfiable: ScheduleAnyway
    labelSelector: {matchLabels: {app: {{ include "weir.name" . }}}}
{{- with (first .).Values.image.pullSecrets }}
imagePullSecrets: {{ toJson . }}
{{- end }}
{{- range $field, $value := pick (get (first .).Values (last .)) "nodeSelector" "tolerations" "affinity" }}
{{- if $value }}
{{ $field }}: {{ toJson $value }}
{{- end }}
{{- end }}
{{- end }}

{{- define "weir.container" -}}
{{- $values := (first .).Values -}}
image: {{ printf "%s:%s" $values.image.repository $values.image.tag | quote }}
imagePullPolicy: {{ $values.image.pullPolicy }}
resources: {{ toJson (get $values (last .)).resources }}
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}
{{- end }}

{{/* An environment variable from the Secret. It takes (list $ VARIABLE KEY). */}}
{{- define "weir.secretVariable" -}}
- {name: {{ index . 1 }}, valueFrom: {secretKeyRef: {name: {{ (first .).Values.secretName | quote }}, key: {{ last . }}}}}
{{- end }}
