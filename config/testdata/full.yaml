redis: redis://localhost:6379/2
state: state
listen: 127.0.0.1:9000
token: 0123
admin_token: admin
tls:
  cert: tls/cert.pem
  key: tls/key.pem
allowed_hosts: [Ratebudget.internal]
log_level: warn
budgets:
  - name: openai
    limits:
      - 500 requests/min
      - 200k tokens/min per model
  - name: 4.10
    preset: anthropic
    url: http://127.0.0.1:9001/base/
    listen: 9002
    limits: [20 concurrent]
    headroom: 20%
    max_wait: 90s
    max_hold: 1d
    max_attempts: 010
    default_delay: 500ms
    max_backoff: 2 minutes
    throttle_statuses: [503]
    separate_keys: true
    media_tokens: 2,000
    on_outage: refuse
    dead_letters: true
    keep_headers: [X-Trace]
    keep_query: [page]
    workflows:
      - {name: Nightly, priority: background, weight: 0.5}
