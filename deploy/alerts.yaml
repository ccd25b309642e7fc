# Prometheus alert rules. Every server reports the same shared gauges, hence
# max; counters are each server's own, hence sum.
groups:
  - name: ratebudget
    rules:
      - alert: RatebudgetMissing
        expr: absent(ratebudget_store_up)
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: No ratebudget server is reporting.

      - alert: RatebudgetStoreDown
        expr: min by (budget) (ratebudget_store_up) == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.budget }}: a server cannot reach Redis, so it shares no pauses."

      - alert: RatebudgetStopped
        expr: max by (budget, kind) (ratebudget_paused{kind=~"billing|exhausted|breaker"}) > 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.budget }} is stopped ({{ $labels.kind }}) until a probe succeeds."

      - alert: RatebudgetLongPause
        expr: max by (budget) (ratebudget_paused{kind!~"billing|exhausted|breaker"}) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.budget }} has been paused for 15 minutes."

      # A full paced or concurrent limit is healthy.
      - alert: RatebudgetNearlySpent
        expr: max by (budget, limit) (ratebudget_limit_used_ratio{kind=~"rolling|calendar"}) >= 0.95
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.budget }} has used {{ $value | humanizePercentage }} of {{ $labels.limit }}."

      - alert: RatebudgetThrottled
        expr: |
          sum by (budget) (rate(ratebudget_throttles_total[5m]))
            / sum by (budget) (rate(ratebudget_grants_total[5m])) > 0.01
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.budget }}: the provider throttles {{ $value | humanizePercentage }} of calls."

      - alert: RatebudgetRefusing
        expr: sum by (budget) (rate(ratebudget_refusals_total[5m])) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.budget }} keeps refusing calls that cannot wait long enough."

      - alert: RatebudgetLongWaits
        expr: |
          sum by (budget) (rate(ratebudget_wait_seconds_total[5m]))
            / sum by (budget) (rate(ratebudget_grants_total[5m])) > 30
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.budget }}: calls wait {{ $value | humanizeDuration }} on average."

      - alert: RatebudgetDeadLetters
        expr: max by (budget) (ratebudget_dead_letters) > 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.budget }} has dead letters to replay or drop: {{ $value }}."
