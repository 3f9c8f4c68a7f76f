# Traefik checks every request with a Weir worker. Change the two addresses.
# If the worker has a --check-token, put it in WEIR_CHECK_TOKEN.
#
# Traefik responds with 500 while no worker does, so give it a balanced address with several behind it.
http:
  routers:
    app:
      rule: PathPrefix(`/`)
      middlewares: [weir-prepare, weir-check, weir-remove-token]
      service: app

  middlewares:
    weir-prepare:
      headers:
        # Also set or remove every header that --tenant-from or a similar flag names. Otherwise clients can set it.
        customRequestHeaders:
          Weir-Token: '{{ env "WEIR_CHECK_TOKEN" }}'
          # A balancer passes these on from the client. Once they are removed, the check has the real values.
          X-Forwarded-Method: ""
          X-Forwarded-Host: ""
          X-Forwarded-Uri: ""
    weir-check:
      forwardAuth:
        address: http://127.0.0.1:8081/forward-auth
        # Keeps X-Forwarded-For, which the entry point accepts only from its trustedIPs.
        trustForwardHeader: true
        maxResponseBodySize: 65536
        # Traefik can pass these only to the app, which may copy the last three to its response.
        authResponseHeaders: [X-Forwarded-Host, Weir-Ticket, RateLimit-Limit, RateLimit-Remaining, RateLimit-Reset]
    weir-remove-token:
      headers:
        customRequestHeaders:
          Weir-Token: ""

  services:
    app:
      loadBalancer:
        servers:
          - url: http://127.0.0.1:3000
