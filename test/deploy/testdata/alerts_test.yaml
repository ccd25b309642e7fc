rule_files: [../../../deploy/alerts.yaml]

tests:
  - name: a busy, healthy budget raises nothing
    interval: 1m
    input_series:
      - {series: 'ratebudget_store_up{budget="a"}', values: 1x10 0 1x49}
      - {series: 'ratebudget_paused{budget="a",kind="server"}', values: 0x10 1x5 0x44}
      - {series: 'ratebudget_paused{budget="a",kind="billing"}', values: 0x60}
      - {series: 'ratebudget_limit_used_ratio{budget="a",limit="500 requests/min",kind="paced"}', values: 1x60}
      - {series: 'ratebudget_limit_used_ratio{budget="a",limit="200 requests/5h",kind="rolling"}', values: 0.94x60}
      - {series: 'ratebudget_grants_total{budget="a"}', values: 0+500x60}
      - {series: 'ratebudget_throttles_total{budget="a"}', values: 0+1x60}
      - {series: 'ratebudget_refusals_total{budget="a"}', values: 0x10 9x49}
      - {series: 'ratebudget_wait_seconds_total{budget="a"}', values: 0+5000x60}
      - {series: 'ratebudget_dead_letters{budget="a"}', values: 0x60}
    promql_expr_test:
      - expr: count_over_time(ALERTS{alertstate="firing"}[1h])
        eval_time: 1h
        exp_samples: []

  - name: silence
    interval: 1m
    input_series:
      - {series: 'ratebudget_store_up{budget="a"}', values: 1x5 stale}
    alert_rule_test:
      - alertname: RatebudgetMissing
        eval_time: 12m
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations: {summary: No ratebudget server is reporting.}

  - name: each trouble raises one alert, however many servers report it
    interval: 1m
    input_series:
      - {series: 'ratebudget_store_up{budget="a",instance="1"}', values: 0x40}
      - {series: 'ratebudget_store_up{budget="a",instance="2"}', values: 1x40}
      - {series: 'ratebudget_paused{budget="a",kind="billing",instance="1"}', values: 1x40}
      - {series: 'ratebudget_paused{budget="a",kind="billing",instance="2"}', values: 1x40}
      - {series: 'ratebudget_paused{budget="b",kind="server"}', values: 1x30 0x9}
      - {series: 'ratebudget_paused{budget="b",kind="backoff"}', values: 0x30 1x9}
      - {series: 'ratebudget_limit_used_ratio{budget="a",limit="200 requests/5h",kind="rolling",instance="1"}', values: 0.96x40}
      - {series: 'ratebudget_limit_used_ratio{budget="a",limit="200 requests/5h",kind="rolling",instance="2"}', values: 0.96x40}
      - {series: 'ratebudget_grants_total{budget="a",instance="1"}', values: 0+60x40}
      - {series: 'ratebudget_grants_total{budget="a",instance="2"}', values: 0+60x40}
      - {series: 'ratebudget_throttles_total{budget="a",instance="1"}', values: 0+6x40}
      - {series: 'ratebudget_refusals_total{budget="a",instance="1"}', values: 0+1x40}
      - {series: 'ratebudget_wait_seconds_total{budget="a",instance="1"}', values: 0+5400x40}
      - {series: 'ratebudget_dead_letters{budget="a",instance="1"}', values: 3x40}
      - {series: 'ratebudget_dead_letters{budget="a",instance="2"}', values: 3x40}
    alert_rule_test:
      - alertname: RatebudgetStoreDown
        eval_time: 40m
        exp_alerts:
          - exp_labels: {severity: critical, budget: a}
            exp_annotations: {summary: "a: a server cannot reach Redis, so it shares no pauses."}
      - alertname: RatebudgetStopped
        eval_time: 40m
        exp_alerts:
          - exp_labels: {severity: critical, budget: a, kind: billing}
            exp_annotations: {summary: "a is stopped (billing) until a probe succeeds."}
      - alertname: RatebudgetLongPause
        eval_time: 40m
        exp_alerts:
          - exp_labels: {severity: warning, budget: b}
            exp_annotations: {summary: "b has been paused for 15 minutes."}
      - alertname: RatebudgetNearlySpent
        eval_time: 40m
        exp_alerts:
          - exp_labels: {severity: warning, budget: a, limit: 200 requests/5h}
            exp_annotations: {summary: "a has used 96% of 200 requests/5h."}
      - alertname: RatebudgetThrottled
        eval_time: 40m
        exp_alerts:
          - exp_labels: {severity: warning, budget: a}
            exp_annotations: {summary: "a: the provider throttles 5% of calls."}
      - alertname: RatebudgetRefusing
        eval_time: 40m
        exp_alerts:
          - exp_labels: {severity: warning, budget: a}
            exp_annotations: {summary: "a keeps refusing calls that cannot wait long enough."}
      - alertname: RatebudgetLongWaits
        eval_time: 40m
        exp_alerts:
          - exp_labels: {severity: warning, budget: a}
            exp_annotations: {summary: "a: calls wait 45s on average."}
      - alertname: RatebudgetDeadLetters
        eval_time: 40m
        exp_alerts:
          - exp_labels: {severity: warning, budget: a}
            exp_annotations: {summary: "a has dead letters to replay or drop: 3."}
