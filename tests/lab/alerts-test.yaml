# Run by manifests.sh, which takes rules.yaml from deploy/.
rule_files: [rules.yaml]
tests:
  - name: a failed round alerts for an hour, and a new pod that inherits the count does not
    interval: 1m
    input_series:
      - series: upheaval_rounds_total{namespace="upheaval", pod="old", verdict="fail"}
        values: _x10 1x100 stale
      - series: upheaval_rounds_total{namespace="upheaval", pod="new", verdict="fail"}
        values: _x120 1x80 2x20
    promql_expr_test:
      - &failed
        expr: count(ALERTS{alertname="UpheavalRoundFailed", alertstate="firing"}) or vector(0)
        eval_time: 15m
        exp_samples: [{labels: "{}", value: 1}]
      - {<<: *failed, eval_time: 125m, exp_samples: [{labels: "{}", value: 0}]}
      - {<<: *failed, eval_time: 185m, exp_samples: [{labels: "{}", value: 0}]}
      - {<<: *failed, eval_time: 205m}

  - name: standbys alert until one of them leads
    interval: 1m
    input_series:
      - {series: 'upheaval_leader{namespace="upheaval", pod="a"}', values: 0x60}
      - {series: 'upheaval_leader{namespace="upheaval", pod="b"}', values: 0x30 1x30}
    promql_expr_test:
      - &leaderless
        expr: count(ALERTS{alertname="UpheavalNoLeader", alertstate="firing"}) or vector(0)
        eval_time: 20m
        exp_samples: [{labels: "{}", value: 1}]
      - {<<: *leaderless, eval_time: 55m, exp_samples: [{labels: "{}", value: 0}]}

  - name: one copy that answers is enough
    interval: 1m
    input_series:
      - {series: 'up{job="upheaval", namespace="upheaval", pod="a"}', values: 0x60}
      - {series: 'up{job="upheaval", namespace="upheaval", pod="b"}', values: 1x30 0x30}
    promql_expr_test:
      - &down
        expr: count(ALERTS{alertname="UpheavalDown", alertstate="firing"}) or vector(0)
        eval_time: 55m
        exp_samples: [{labels: "{}", value: 1}]
      - {<<: *down, eval_time: 25m, exp_samples: [{labels: "{}", value: 0}]}
