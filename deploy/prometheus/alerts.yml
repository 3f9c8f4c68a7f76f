# Alert rules for Weir. Scrape /metrics of every server and worker, and list this file under rule_files.
groups:
  - name: weir-workers
    rules:
      - alert: WeirWorkerDegraded
        # The counter catches degradation that begins and ends between two scrapes.
        expr: max_over_time(weir_degraded[2m]) == 1 or increase(weir_degraded_decisions_total[2m]) > 0
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} decides by failure modes"
          description: Redis is unreachable or replies too late, or the worker's counter table is full. GET /workers gives the cause.
      - alert: WeirWorkerDisconnected
        expr: weir_server_connected == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} has no server"
          description: It enforces its last rules and keeps its counts, but misses every change.
      - alert: WeirKeyTableNearlyFull
        expr: weir_keys / weir_max_keys > 0.9
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} has used {{ $value | humanizePercentage }} of its counter table"
      - alert: WeirSlowDecisions
        expr: histogram_quantile(0.99, sum by (job, instance, le) (rate(weir_decision_seconds_bucket[5m]))) > 0.02
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "One decision in a hundred on {{ $labels.instance }} takes over 20 ms"
          description: Checks are waiting for Redis. Envoy admits a request whose check takes so long.

  - name: weir-traffic
    rules:
      - alert: WeirShedding
        expr: sum by (job, priority) (rate(weir_decisions_total{outcome="shed"}[2m])) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Requests of {{ $labels.priority }} priority are being shed"
      - alert: WeirManyRefusals
        expr: |
          sum by (job) (rate(weir_decisions_total{outcome!="allowed"}[5m])) / sum by (job) (rate(weir_decisions_total[5m])) > 0.25
          and sum by (job) (rate(weir_decisions_total[5m])) > 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value | humanizePercentage }} of all requests are refused"
      - alert: WeirRefusingWithoutRedis
        expr: sum by (job) (rate(weir_decisions_total{outcome="store_unavailable"}[2m])) > 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: Rules that fail closed are refusing callers who may be under their limit

  - name: weir-servers
    rules:
      - alert: WeirWorkersBehind
        expr: max by (job) (weir_fleet_workers_behind) > 0
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} workers do not enforce the latest revision"
      - alert: WeirWorkersLost
        expr: max by (job) (weir_fleet_workers_lost) > 0
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} workers disconnected without an orderly exit"
      - alert: WeirServerFailing
        expr: rate(weir_server_failures_total[2m]) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} can't store reports, roll up history or send alerts"
          description: Its log names the cause. Workers keep enforcing, and keep their counts until they are stored.
