rules:
  - id: capacity
    description: What the API can serve. In an overload exports are shed first, and payments never.
    scope: global
    purpose: capacity
    except: {endpoint: /v1/thumbnails/**}
    limit: 250
    window: 1s
    priorities:
      - {match: {endpoint: /v1/payments/**}, priority: critical}
      - {match: {endpoint: /v1/exports/**}, priority: low}
      - {match: {tier: enterprise}, priority: high}
    share: {by: tenant, weights: {northwind: 3}}

  - id: thumbnails
    description: The image service loses half of its servers for 40 seconds in every two minutes, and the limit follows.
    scope: route
    purpose: capacity
    match: {endpoint: /v1/thumbnails/**}
    algorithm: concurrency
    limit: 20
    window: 5s
    adaptive: {min: 2, max: 100}
    queue: {max_wait: 150ms}

  - id: free-plan
    description: The free plan
    scope: tenant
    match: {tier: free}
    limit: 600
    window: 1m
    burst: 40

  - id: pro-plan
    description: The pro plan
    scope: tenant
    match: {tier: pro}
    except: {endpoint: /v1/exports/**}
    limit: 3000
    window: 1m
    burst: 200
    costs:
      - {match: {endpoint: /v1/search}, cost: 2}
    overrides:
      - {match: {tenant: bluebird}, limit: 6000, reason: Moving to the enterprise plan}

  - id: monthly-quota
    description: Calls included in a billing month
    scope: tenant
    algorithm: fixed_window
    limit: 2000000
    window: billing_month
    tiers: {pro: 50000000, enterprise: 500000000}

  - id: per-key
    description: No single key may use all of its tenant's plan
    scope: key
    except: {endpoint: /v1/exports/**}
    algorithm: sliding_window
    limit: 400
    window: 10s

  - id: search-per-user
    description: Searches by one person
    scope: user
    match: {endpoint: /v1/search}
    algorithm: gcra
    limit: 3
    window: 1s
    burst: 5

  - id: reports
    description: The report database is shared by everyone
    scope: route
    match: {endpoint: /v1/reports/*}
    limit: 6
    window: 1s
    response: {status: 503, body: '{"error":"reports_busy","retry_in":{{retry_after}}}'}

  - id: login
    description: Password guessing
    scope: ip
    purpose: abuse
    match: {endpoint: /login, method: POST}
    algorithm: sliding_log
    limit: 5
    window: 1m
    count: {status: [401, 403]}
    ban: {durations: [1m, 5m], reset_after: 1m}

  - id: assistant-tokens
    description: Tokens of the assistant, for each model
    scope: tenant
    per: [tenant, model]
    unit: tokens
    limit: 60000
    window: 1m

  - id: pro-plan-trial
    description: Would a tighter pro plan hurt anyone?
    scope: tenant
    match: {tier: pro}
    except: {endpoint: /v1/exports/**}
    action: shadow
    limit: 900
    window: 1m
    burst: 30
