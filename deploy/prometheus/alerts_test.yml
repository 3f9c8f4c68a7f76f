# Run with: promtool test rules alerts_test.yml
rule_files: [alerts.yml]
tests:
  - interval: 30s
    input_series:
      - series: weir_decisions_total{job="weir", outcome="shed", scope="global", priority="low"}
        values: 0+3000x40
      - series: weir_decisions_total{job="weir", outcome="shed", scope="global", priority="high"}
        values: 0+0x40
      - series: weir_decisions_total{job="weir", outcome="allowed", scope="global", priority="high"}
        values: 0+3000x40
    alert_rule_test:
      - {eval_time: 2m, alertname: WeirShedding}
      - eval_time: 15m
        alertname: WeirShedding
        exp_alerts:
          - exp_labels: {job: weir, priority: low, severity: warning}
            exp_annotations: {summary: Requests of low priority are being shed}
      - eval_time: 15m
        alertname: WeirManyRefusals
        exp_alerts:
          - exp_labels: {job: weir, severity: warning}
            exp_annotations: {summary: 50% of all requests are refused}
      - {eval_time: 15m, alertname: WeirRefusingWithoutRedis}

  # Worker a is degraded at one scrape. Worker b is degraded only between two scrapes.
  - interval: 30s
    input_series:
      - series: weir_degraded{instance="a"}
        values: 0x9 1 0x20
      - series: weir_degraded{instance="b"}
        values: 0x30
      - series: weir_degraded_decisions_total{instance="b"}
        values: 0x9 618x20
    alert_rule_test:
      - {eval_time: 4m, alertname: WeirWorkerDegraded}
      - eval_time: 6m
        alertname: WeirWorkerDegraded
        exp_alerts:
          - exp_labels: {instance: a, severity: critical}
            exp_annotations:
              summary: a decides by failure modes
              description: &degraded Redis is unreachable or replies too late, or the worker's counter table is full. GET /workers gives the cause.
          - exp_labels: {instance: b, severity: critical}
            exp_annotations: {summary: b decides by failure modes, description: *degraded}
      - {eval_time: 10m, alertname: WeirWorkerDegraded}
