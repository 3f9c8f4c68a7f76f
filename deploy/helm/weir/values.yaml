# docs/kubernetes.md has the commands.
image:
  # Both are required. Build the image from deploy/Dockerfile, and push it to your registry.
  repository: ""
  tag: ""
  pullPolicy: IfNotPresent
  pullSecrets: []

# An existing Secret with the keys database, redis, admin-token, worker-token and check-token.
secretName: weir

server:
  replicas: 2
  # More flags of `weir serve`, and more environment variables in Kubernetes' form.
  extraArgs: []
  extraEnv: []
  resources:
    requests: {cpu: 250m, memory: 256Mi}
  # For the PodDisruptionBudget: a count or a percentage.
  maxUnavailable: 1
  podAnnotations: {}
  nodeSelector: {}
  tolerations: []
  affinity: {}

worker:
  # Ignored if autoscaling is enabled.
  replicas: 3
  # More flags of limiterd, and more environment variables.
  extraArgs: []
  extraEnv: []
  # No CPU limit: throttling would add to the latency of every guarded request.
  resources:
    requests: {cpu: "1", memory: 256Mi}
  maxUnavailable: 1
  podAnnotations: {}
  nodeSelector: {}
  tolerations: []
  affinity: {}
  # Gateways that may call /forward-auth, with the check token. Narrow this to the cluster's pod range.
  trustedProxies: [10.0.0.0/8, 172.16.0.0/12, 192.168.0.0/16, 100.64.0.0/10, "fc00::/7"]
  # How long a terminating worker keeps serving, so that balancers remove it first.
  drainDelaySeconds: 5
  # The number of rules with their own metrics. 0 disables them.
  ruleMetrics: 0
  # Holds the saved rules and the usage journal. Without it, a rescheduled worker has no rules until a server responds.
  persistence:
    enabled: true
    size: 1Gi
    # Empty selects the cluster's default.
    storageClassName: ""
  # Needs the metrics API.
  autoscaling:
    enabled: false
    minReplicas: 3
    maxReplicas: 10
    # Leaves capacity for a burst while new workers start.
    targetCPUUtilizationPercentage: 60

# Restricts ingress. Each list has NetworkPolicy peers; include your gateways, ingress controller and Prometheus.
# Workers can always reach the servers.
networkPolicy:
  enabled: false
  workerFrom:
    - podSelector: {}
  serverFrom: []

# Needs the Prometheus Operator's CRDs.
serviceMonitor:
  enabled: false
  interval: 30s
  # The labels by which your Prometheus selects ServiceMonitors.
  labels: {}
