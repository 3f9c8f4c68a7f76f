# Run `traefik --configFile traefik.yaml` in this directory. The routes are in weir.yaml.
global:
  checkNewVersion: false
  sendAnonymousUsage: false

entryPoints:
  web:
    address: 127.0.0.1:8000
    forwardedHeaders:
      # Behind a load balancer, put its addresses here and in the worker's --trusted-proxy.
      # Otherwise all clients have the balancer's address.
      trustedIPs: [198.51.100.0/24]

providers:
  file:
    filename: weir.yaml
