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

  - name: a recovery that gets half as slow again alerts, and a steady one does not
    interval: 1m
    input_series:
      - {series: 'upheaval_reboot_recovery_seconds_count{namespace="upheaval"}', values: 0+1x3000}
      - {series: 'upheaval_reboot_recovery_seconds_sum{namespace="upheaval"}', values: 0+100x1500 150150+150x1499}
      - {series: 'upheaval_upgrade_seconds_count{namespace="upheaval"}', values: 0+1x3000}
      - {series: 'upheaval_upgrade_seconds_sum{namespace="upheaval"}', values: 0+100x3000}
    promql_expr_test:
      - &slower
        expr: count by (step) (ALERTS{alertname="UpheavalGettingSlower", alertstate="firing"})
        eval_time: 49h
        exp_samples: [{labels: '{step="recovery from reboot"}', value: 1}]
      - {<<: *slower, eval_time: 25h, exp_samples: []}

  - name: a check that fails is named
    interval: 1m
    input_series:
      - {series: 'upheaval_checks_total{namespace="upheaval", id="orders", result="fail"}', values: _x10 1x200}
      - {series: 'upheaval_checks_total{namespace="upheaval", id="settled", result="fail"}', values: _x10 0x200}
    promql_expr_test:
      - &check
        expr: count by (id) (ALERTS{alertname="UpheavalCheckFailed", alertstate="firing"})
        eval_time: 15m
        exp_samples: [{labels: '{id="orders"}', value: 1}]
      - {<<: *check, eval_time: 200m, exp_samples: []}
