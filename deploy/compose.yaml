# A control plane, two workers, Postgres and Redis on one machine. There are no default secrets:
#   for name in POSTGRES_PASSWORD WEIR_ADMIN_TOKEN WEIR_WORKER_TOKEN WEIR_CHECK_TOKEN; do
#     echo "$name=$(openssl rand -hex 24)"
#   done > deploy/.env
#   docker compose -f deploy/compose.yaml up --build
name: weir

x-weir: &weir
  build: {context: .., dockerfile: deploy/Dockerfile}
  restart: unless-stopped
  read_only: true
  # Longer than the 15 s that requests in flight get, and the final save. The default is 10 s.
  stop_grace_period: 30s

x-worker: &worker
  <<: *weir
  command: [limiterd]
  environment:
    WEIR_SERVER: http://server:8080
    WEIR_TOKEN: ${WEIR_WORKER_TOKEN:?see the top of compose.yaml}
    WEIR_CHECK_TOKEN: ${WEIR_CHECK_TOKEN:?see the top of compose.yaml}
    WEIR_REDIS: redis://redis:6379
    WEIR_LISTEN: :8081
    WEIR_RLS_LISTEN: :8082
    # Gateways that may call /forward-auth, with the check token. Even one on the host arrives from a bridge address.
    WEIR_TRUSTED_PROXY: 10.0.0.0/8,172.16.0.0/12,192.168.0.0/16,fc00::/7
  depends_on: [server, redis]

services:
  postgres:
    image: postgres:15
    restart: unless-stopped
    environment:
      POSTGRES_USER: weir
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?see the top of compose.yaml}
    volumes: ["postgres:/var/lib/postgresql/data"]
    healthcheck:
      test: [CMD, pg_isready, --host=127.0.0.1, --username=weir]
      interval: 2s
      retries: 30

  redis:
    image: redis:7
    restart: unless-stopped
    # Long quotas outlive a restart, and no counter is evicted.
    command: [redis-server, --appendonly, "yes", --maxmemory-policy, noeviction]
    volumes: ["redis:/data"]

  server:
    <<: *weir
    command: [weir, serve]
    environment:
      WEIR_DATABASE: postgres://weir:${POSTGRES_PASSWORD}@postgres/weir
      WEIR_ADMIN_TOKEN: ${WEIR_ADMIN_TOKEN:?see the top of compose.yaml}
      WEIR_WORKER_TOKEN: ${WEIR_WORKER_TOKEN}
      WEIR_LISTEN: :8080
    ports: ["127.0.0.1:8080:8080"]
    depends_on:
      postgres: {condition: service_healthy}

  worker-1:
    <<: *worker
    ports: ["127.0.0.1:8081:8081", "127.0.0.1:8082:8082"]
    volumes: ["worker-1:/data"]

  worker-2:
    <<: *worker
    ports: ["127.0.0.1:8091:8081", "127.0.0.1:8092:8082"]
    volumes: ["worker-2:/data"]

volumes:
  postgres:
  redis:
  worker-1:
  worker-2:
