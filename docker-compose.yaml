# Redis and two servers that share its budgets. See docs/deploying.md.
name: ratebudget

x-server: &server
  build:
    context: .
    dockerfile: deploy/Dockerfile
  command: [serve]
  environment:
    RATEBUDGET_CONFIG: /etc/ratebudget/ratebudget.yaml
    RATEBUDGET_LISTEN: ":8429"
    RATEBUDGET_REDIS: redis://:${REDIS_PASSWORD:?see docs/deploying.md}@redis:6379/0
    RATEBUDGET_TOKEN: ${RATEBUDGET_TOKEN:?see docs/deploying.md}
    RATEBUDGET_ADMIN_TOKEN: ${RATEBUDGET_ADMIN_TOKEN:?see docs/deploying.md}
  volumes:
    - ./deploy/config:/etc/ratebudget:ro
  networks:
    default:
      aliases: [ratebudget]
  depends_on:
    redis:
      condition: service_healthy
  healthcheck:
    test: [CMD, probe, "http://127.0.0.1:8429/-/ready"]
    interval: 5s
    timeout: 3s
  restart: unless-stopped
  stop_grace_period: 45s
  read_only: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

services:
  server-1:
    <<: *server
    ports: ["127.0.0.1:8429:8429"]

  server-2:
    <<: *server
    ports: ["127.0.0.1:8430:8429"]

  redis:
    image: redis:8-alpine
    # A budget that is evicted or forgotten looks unspent.
    command:
      - redis-server
      - --appendonly
      - "yes"
      - --maxmemory-policy
      - noeviction
      - --requirepass
      - ${REDIS_PASSWORD:?see docs/deploying.md}
    environment:
      REDISCLI_AUTH: ${REDIS_PASSWORD:?see docs/deploying.md}
    ports: ["127.0.0.1:${REDIS_PORT:-6379}:6379"]
    volumes:
      - redis:/data
    healthcheck:
      test: [CMD, redis-cli, -e, -p, "6379", ping]
      interval: 5s
      timeout: 3s
    restart: unless-stopped

volumes:
  redis:
