image: {pullSecrets: [{name: registry}]}
secretName: other
server:
  extraArgs: [--log-level=debug]
  extraEnv: [{name: GOMEMLIMIT, value: 1GiB}]
  maxUnavailable: 50%
  podAnnotations: {example.com/team: platform}
worker:
  extraArgs: ["--attribute-from=site=const:a: b"]
  extraEnv: [{name: WEIR_REGION, value: eu}]
  nodeSelector: {pool: edge}
  tolerations: [{key: edge, operator: Exists}]
  affinity:
    nodeAffinity:
      requiredDuringSchedulingIgnoredDuringExecution:
        nodeSelectorTerms: [{matchExpressions: [{key: pool, operator: Exists}]}]
  ruleMetrics: 100
  autoscaling: {enabled: true}
networkPolicy:
  enabled: true
  serverFrom: [{namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: monitoring}}}]
serviceMonitor: {enabled: true, labels: {release: prometheus}}
