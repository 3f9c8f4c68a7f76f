rules:
  - id: plan
    description: Uses the optional fields of a plan rule
    scope: tenant
    match: {endpoint: /v1/**, method: [GET, POST]}
    except: {ip: 10.0.0.0/8}
    limit: 1000
    window: 1m
    burst: 2000
    costs: [{match: {endpoint: /v1/search}, cost: 5}]
    overrides: [{match: {tenant: big}, limit: 5000, reason: contract}]
  - id: capacity
    scope: global
    purpose: capacity
    limit: 500
    window: 1s
    priorities: [{match: {endpoint: /v1/exports/**}, priority: low}]
    share: {by: tenant, weights: {big: 2}}
  - {id: login, scope: ip, purpose: abuse, algorithm: sliding_log, limit: 5, window: 10m, action: shadow}
