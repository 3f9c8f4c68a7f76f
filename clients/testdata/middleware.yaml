# Requests through the middleware. scenario_test.go describes the format, and driver_test.go the handler's query.
- name: headers and rejection
  rules: [{id: two, scope: ip, match: {ip: 127.0.0.1}, limit: 2, window: 2h}]
  steps:
    - {send: GET /, expect: {status: 200, body: handled, ratelimit-limit: 2, ratelimit-remaining: 1, ratelimit-reset: present, retry-after: ""}}
    - {send: GET /, headers: ["X-Forwarded-For: 192.0.2.1"], expect: {status: 200, ratelimit-remaining: 0}}
    - send: GET /
      expect: {status: 429, content-type: application/json, retry-after: present, ratelimit-remaining: 0, access-control-allow-origin: "",
        allowed: false, error: rate_limited, reason: limit, rule: two, ticket: "", headers: ""}

- name: the path is checked as it was sent
  rules:
    - {id: login, scope: global, match: {endpoint: /login, method: GET}, limit: 100, window: 300d}
    - {id: search, scope: global, match: {endpoint: /search/*}, limit: 100, window: 300d}
  steps:
    - {send: "GET /login?a=b", expect: {ratelimit-remaining: 99}}
    - {send: GET /LOGIN, expect: {ratelimit-remaining: 98}}
    - {send: GET //a/../%6cogin;b, expect: {ratelimit-remaining: 97}}
    - {send: GET http://127.0.0.1/login, expect: {ratelimit-remaining: 96}}
    - {send: POST /login, expect: {status: 200, ratelimit-remaining: ""}}
    - {send: GET /search/a%2Fb, expect: {ratelimit-remaining: 99}}
    - {send: GET /search/.., expect: {ratelimit-remaining: 98}}
    - {send: GET /search/%3F, expect: {ratelimit-remaining: 97}}
    - {send: "GET /login#a", expect: {status: 400, field: endpoint}}
    - {send: GET /files/a;b/c%3Bd/e%2Ff/g%5Ch/../%2e, expect: {status: 400, error: invalid_request, field: endpoint}}

- name: every spelling of a credential has one counter
  rules:
    - {id: plain, scope: key, match: {key: [k, clé]}, limit: 100, window: 300d}
    - {id: basic, scope: key, match: {key: "cGF0OnNlY3JldA=="}, limit: 50, window: 300d}
  steps:
    - {send: GET /, headers: ["Authorization: Bearer k"], expect: {ratelimit-remaining: 99}}
    - {send: GET /, headers: ["authorization: bEARER\t k "], expect: {ratelimit-remaining: 98}}
    - {send: GET /, headers: ["Authorization: APIKEY k"], expect: {ratelimit-remaining: 97}}
    - {send: GET /, headers: ["Authorization: token k"], expect: {ratelimit-remaining: 96}}
    - {send: GET /, headers: ['Authorization: Token token="k", nonce="1"'], expect: {ratelimit-remaining: 95}}
    - {send: GET /, headers: ["Authorization: Basic k"], expect: {ratelimit-remaining: 94}}
    - {send: GET /, headers: ["X-API-Key: k"], expect: {ratelimit-remaining: 93}}
    - {send: GET /, headers: ["X_API_Key: k"], expect: {ratelimit-remaining: 92}}
    - {send: GET /, headers: ["Authorization: Bearer k", "X-API-Key: k"], expect: {ratelimit-remaining: 91}}
    - {send: GET /, headers: ["Authorization: Bearer decoy", "Authorization: Bearer k"], expect: {ratelimit-remaining: 90}}
    - {send: GET /, headers: ["Authorization: Bearer decoy", "X-API-Key: k"], expect: {ratelimit-remaining: 89}}
    - {send: GET /, headers: ["X-API-Key: clé"], expect: {ratelimit-remaining: 99}}
    - {send: GET /, headers: ["Authorization: Digest k"], expect: {status: 200, ratelimit-remaining: ""}}
    - {send: GET /, headers: ["Authorization: Basic cGF0OnNlY3JldA=="], expect: {ratelimit-remaining: 49}}
    - {send: GET /, headers: ["Authorization: basic cGF0OnNlY3JldA"], expect: {ratelimit-remaining: 48}}
    - {send: GET /, headers: ["Authorization: Basic cGF0OnNlY3JldB=="], expect: {ratelimit-remaining: 47}}
    - {send: GET /, headers: ["Authorization: Basic cGF0.OnNlY3JldA==x"], expect: {ratelimit-remaining: 46}}
    - {send: GET /, headers: ["X-API-Key: a", "X-API-Key: b", "X-API-Key: c"], expect: {status: 400, field: key}}

- name: host and described fields
  rules: [{id: site, scope: tenant, match: {host: [shop.example, "::1"], tenant: acme}, limit: 100, window: 300d}]
  steps:
    - {send: GET /, headers: ["Host: Shop.Example.:8443", "Test-Tenant: acme"], expect: {ratelimit-remaining: 99}}
    - {send: GET /, headers: ["Host: [::1]:80", "Test-Tenant: acme"], expect: {ratelimit-remaining: 98}}
    - {send: GET /, headers: ["Host: shop.example"], expect: {status: 200, ratelimit-remaining: ""}}

- name: a browser can read a rejection
  rules: [{id: none, scope: global, limit: 0, window: 1h}]
  cors_origins: ["https://app.example"]
  steps:
    - send: GET /
      headers: ["Origin: https://other.example"]
      expect: {status: 429, access-control-allow-origin: "*", access-control-allow-credentials: "", vary: Origin,
        access-control-expose-headers: "Retry-After, RateLimit-Limit, RateLimit-Remaining, RateLimit-Reset, X-RateLimit-Limit, X-RateLimit-Remaining, X-RateLimit-Reset, RateLimit, RateLimit-Policy"}
    - send: GET /
      headers: ["Origin: https://app.example"]
      expect: {status: 429, access-control-allow-origin: "https://app.example", access-control-allow-credentials: true}
    - {send: "GET /a#b", headers: ["Origin: https://other.example"], expect: {status: 400, access-control-allow-origin: "*"}}

- name: a rule's response replaces the standard 429
  rules:
    - id: plan
      scope: global
      limit: 1
      window: 100d
      response: {status: 402, headers: {Link: "<https://example.com/upgrade>"}, content_type: text/plain, body: "{{rule}} → {{limit}}"}
  steps:
    - {send: GET /, expect: {status: 200, link: ""}}
    - {check: {}, expect: {allowed: false, response: present}}
    - send: GET /
      headers: ["Origin: https://app.example"]
      expect: {status: 402, body: plan → 1, content-type: text/plain, link: "<https://example.com/upgrade>", retry-after: present,
        ratelimit-remaining: 0, access-control-allow-origin: "*",
        access-control-expose-headers: "Retry-After, RateLimit-Limit, RateLimit-Remaining, RateLimit-Reset, X-RateLimit-Limit, X-RateLimit-Remaining, X-RateLimit-Reset, RateLimit, RateLimit-Policy, Link"}

- name: a preflight is free unless it has credentials
  rules: [{id: one, scope: ip, limit: 1, window: 100d}]
  steps:
    - {send: OPTIONS /, headers: ["Origin: https://app.example", "Access-Control-Request-Method: PUT"], repeat: 3, expect: {status: 200}}
    - {send: OPTIONS /, expect: {status: 200, ratelimit-remaining: 0}}
    - {send: OPTIONS /, headers: ["Origin: https://app.example", "Access-Control-Request-Method: PUT", "X-API-Key: k"], expect: {status: 429}}
    - {send: OPTIONS /, headers: ["Origin: https://app.example", "Access-Control-Request-Method: PUT", "Authorization: Digest k"], expect: {status: 429}}

- name: one set of headers, the tighter
  rules: [{id: hundred, scope: global, limit: 100, window: 300d}]
  steps:
    - {send: "GET /?header=X-RateLimit-Remaining:2", expect: {x-ratelimit-remaining: 2, ratelimit-limit: ""}}
    - {send: "GET /?header=X-RateLimit-Remaining:500", expect: {x-ratelimit-remaining: "", ratelimit-remaining: 98}}
    - {send: "GET /?header=RateLimit-Remaining:500", expect: {ratelimit-remaining: 97}}
    - {send: "GET /?header=RateLimit:app%3Br=2%3Bt=9", expect: {ratelimit: app;r=2;t=9, ratelimit-limit: ""}}
    - {send: "GET /?status=429", expect: {status: 429, body: handled, ratelimit-limit: ""}}

- name: the end of a response corrects the cost and refunds a 5xx
  rules: [{id: hundred, scope: global, limit: 100, window: 300d}]
  steps:
    - {send: "GET /?cost=10", expect: {ratelimit-remaining: 99}}
    - {check: {peek: true}, wait_until: {remaining: 90}}
    - {send: "GET /?status=503", expect: {status: 503, ratelimit-remaining: 89}}
    - {check: {peek: true}, wait_until: {remaining: 90}}
    - {send: "GET /?fail=1", expect: {status: 500}}
    - {check: {peek: true}, wait_until: {remaining: 90}}
    - {send: "GET /?status=503&cost=5", expect: {status: 503}}
    - {check: {peek: true}, wait_until: {remaining: 85}}

- name: the end of a response settles units
  rules: [{id: tokens, scope: global, unit: tokens, limit: 1000, window: 360d}]
  steps:
    - {send: "GET /?tokens=340", expect: {status: 200}}
    - {check: {peek: true}, wait_until: {remaining: 660}}

- name: a rule with count keeps only the statuses that it counts
  rules: [{id: failures, scope: ip, purpose: abuse, limit: 5, window: 100d, count: {status: [401]}}]
  steps:
    - {send: "GET /?status=401", expect: {status: 401}}
    - {send: GET /, expect: {status: 200, ratelimit-remaining: 3}}
    - {check: {ip: 127.0.0.1, peek: true}, wait_until: {remaining: 4}}

- name: a slot is held until the handler responds, even after a disconnect
  rules: [{id: slot, scope: global, algorithm: concurrency, limit: 1, window: 1h}]
  steps:
    - {send: GET /, expect: {status: 200}}
    - {check: {peek: true}, wait_until: {allowed: true}}
    - {send: "GET /?hold=1", read_response: false}
    - {action: held, wait_until: {count: 1}}
    - {action: disconnect}
    - {send: GET /, repeat: 5, expect: {status: 429, reason: concurrency}}
    - {action: release}
    - {check: {peek: true}, wait_until: {allowed: true}}

- name: an ASGI websocket is limited, and holds its slot until it closes
  only: python
  rules: [{id: slot, scope: global, algorithm: concurrency, limit: 1, window: 1h}]
  steps:
    - send: GET /
      headers: &upgrade ["Connection: Upgrade", "Upgrade: websocket", "Sec-WebSocket-Version: 13", "Sec-WebSocket-Key: AAAAAAAAAAAAAAAAAAAAAA=="]
      expect: {status: 101, ratelimit-remaining: 0}
    - {send: GET /, headers: *upgrade, expect: {status: 429, reason: concurrency}}
    - {action: disconnect}
    - {check: {peek: true}, wait_until: {allowed: true}}
