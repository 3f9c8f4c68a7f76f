# Calls to the client. scenario_test.go describes the format.
- name: limit and rejection
  rules: [{id: two, scope: tenant, limit: 2, window: 2h}]
  steps:
    - {check: {tenant: acme}, expect: {allowed: true, rule: two, scope: tenant, limit: 2, remaining: 1, degraded: false}}
    - {check: {tenant: acme, peek: true}, expect: {allowed: true}}
    - {check: {tenant: acme}, expect: {allowed: true, remaining: 0}}
    - {check: {tenant: acme}, expect: {allowed: false, reason: limit, retry_after_seconds: present}}
    - {check: {tenant: "ümlaut \"😀\""}, expect: {allowed: true}}
    - {check: {tenant: other, cost: 3}, expect: {allowed: false, reason: never_fits, retry_after_seconds: 0}}

- name: every field reaches the worker
  rules:
    - id: all
      scope: key
      match: {tenant: t, user: u, tier: pro, ip: 192.0.2.1, endpoint: /a, method: PUT, model: large}
      limit: 10
      window: 100d
  steps:
    - check: {key: k, second_key: k2, tenant: t, user: u, tier: pro, ip: 192.0.2.1, endpoint: "/a?b", method: PUT, priority: high, attributes: {model: large}, cost: 4}
      expect: {rule: all, remaining: 6}

- name: a namespace selects its rules
  rules: [{id: team, namespace: search, scope: global, limit: 0, window: 1m}]
  steps:
    - {check: {}, expect: {allowed: true}}
    - {check: {namespace: search}, expect: {allowed: false, rule: team}}

- name: settlement corrects, refunds and is idempotent
  rules: [{id: hundred, scope: global, limit: 100, window: 300d}]
  workers: [up]
  steps:
    - {check: {cost: 10, want_ticket: true}, expect: {remaining: 90, ticket: present}}
    - {settle: {cost: 0}, expect: {counted: true}}
    - {settle: {cost: 0}, expect: {counted: false, failure: ""}}
    - {check: {cost: 10, want_ticket: true}, expect: {remaining: 90}}
    - {settle: {status: 503}, expect: {counted: true}}
    - {check: {}, expect: {remaining: 99}}
    - {settle: {ticket: altered}, expect: {failure: invalid_ticket}}

- name: units in a check and a settlement
  rules: [{id: tokens, scope: global, unit: tokens, limit: 1000, window: 360d}]
  steps:
    - {check: {units: {tokens: 5000}, estimate: true, want_ticket: true}, expect: {allowed: true, unit: tokens, remaining: 0}}
    - {settle: {units: {tokens: 300}}, expect: {counted: true}}
    - {check: {units: {tokens: 200}}, expect: {remaining: 500}}

- name: settlement frees a slot
  rules: [{id: slot, scope: global, algorithm: concurrency, limit: 1, window: 1h}]
  steps:
    - {check: {}, expect: {allowed: true, holds_slot: true, counts_slots: true}}
    - {check: {}, expect: {allowed: false, reason: concurrency}}
    - {settle: {status: 200}, expect: {counted: true}}
    - {check: {}, expect: {allowed: true}}

- name: an invalid request is rejected and is no outage
  steps:
    - {check: {ip: nowhere}, expect: {failure: invalid_request, field: ip}}
    - {check: {tenant: $20KB}, expect: {failure: invalid_request, field: tenant}}
    - {check: {endpoint: "/a?$20KB"}, expect: {allowed: true, degraded: false}}

- name: one connection is reused
  steps:
    - {check: {}, repeat: 5, expect: {degraded: false}}
    - {action: count_connections, expect: {count: 1}}

- name: a closed idle connection is no outage
  steps:
    - {check: {}, expect: {degraded: false}}
    - {action: close_connections}
    - {check: {}, expect: {allowed: true, degraded: false}}

- name: failover skips workers that are down or have no rules
  rules: [{id: four, scope: global, limit: 4, window: 100d}]
  workers: [down, no_rules, up]
  steps:
    - {check: {want_ticket: true}, repeat: 4, expect: {allowed: true, rule: four, degraded: false}}
    - {check: {}, expect: {allowed: false}}

- name: a timeout applies the failure mode, and the worker is then skipped
  workers: [unresponsive]
  timeout_ms: 100
  steps:
    - {check: {}, expect: {allowed: true, degraded: true}}
    - {settle: {ticket: any}, expect: {failure: unavailable}}

- name: failover after a timeout
  workers: [unresponsive, up]
  timeout_ms: 3000
  steps:
    - {check: {}, repeat: 2, expect: {allowed: true, degraded: false}}

- name: a queue does not hold a check past the timeout
  rules: [{id: queued, scope: global, limit: 1, window: 30s, queue: {max_wait: 30s}}]
  timeout_ms: 10000
  steps:
    - {check: {}, expect: {allowed: true, degraded: false}}
    - {check: {}, expect: {allowed: false, reason: queue_timeout}}

- name: failure mode closed
  workers: [down, down]
  on_failure: closed
  steps:
    - {check: {}, expect: {allowed: false, degraded: true, reason: store_unavailable, retry_after_seconds: 1}}
    - {send: GET /, expect: {status: 429, retry-after: 1, reason: store_unavailable}}
