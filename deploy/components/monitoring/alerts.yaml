apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: upheaval
  namespace: upheaval
spec:
  groups:
    - name: upheaval
      rules:
        # Not increase(): a new pod starts with the run's totals, and a series may first appear at 1.
        - alert: UpheavalRoundFailed
          expr: |
            max by (namespace) (upheaval_rounds_total{verdict="fail"})
              > (max by (namespace) (max_over_time(upheaval_rounds_total{verdict="fail"}[1h] offset 1h))
                 or 0 * max by (namespace) (upheaval_rounds_total{verdict="fail"}))
          labels: {severity: warning}
          annotations:
            summary: A drill's round failed in the last hour. The leader's page at / says why.
        - alert: UpheavalCheckFailed
          expr: |
            max by (namespace, id) (upheaval_checks_total{result="fail"})
              > (max by (namespace, id) (max_over_time(upheaval_checks_total{result="fail"}[1h] offset 1h))
                 or 0 * max by (namespace, id) (upheaval_checks_total{result="fail"}))
          labels: {severity: info}
          annotations:
            summary: The check {{ $labels.id }} failed in the last hour.
        - record: upheaval:step_seconds:sum
          expr: |
            label_replace(max by (namespace) (upheaval_upgrade_seconds_sum), "step", "upgrade", "", "")
              or label_replace(max by (namespace) (upheaval_rollback_seconds_sum), "step", "rollback", "", "")
              or label_replace(max by (namespace) (upheaval_reboot_recovery_seconds_sum), "step", "recovery from reboot", "", "")
              or label_replace(max by (namespace, kind) (upheaval_fault_recovery_seconds_sum), "step", "recovery from $1", "kind", "(.*)")
        - record: upheaval:step_seconds:count
          expr: |
            label_replace(max by (namespace) (upheaval_upgrade_seconds_count), "step", "upgrade", "", "")
              or label_replace(max by (namespace) (upheaval_rollback_seconds_count), "step", "rollback", "", "")
              or label_replace(max by (namespace) (upheaval_reboot_recovery_seconds_count), "step", "recovery from reboot", "", "")
              or label_replace(max by (namespace, kind) (upheaval_fault_recovery_seconds_count), "step", "recovery from $1", "kind", "(.*)")
        # The last day's mean against that of the run before, each of five or more.
        - alert: UpheavalGettingSlower
          expr: |
            (upheaval:step_seconds:sum - upheaval:step_seconds:sum offset 1d)
              / (upheaval:step_seconds:count - upheaval:step_seconds:count offset 1d >= 5)
              > 1.3 * (upheaval:step_seconds:sum offset 1d / (upheaval:step_seconds:count offset 1d >= 5))
          labels: {severity: warning}
          annotations:
            summary: The {{ $labels.step }} took over 30% longer in the last day than before.
        - alert: UpheavalNodeNotRecovered
          expr: max by (namespace) (upheaval_reboots_total{outcome="not-recovered"}) > 0
          labels: {severity: critical}
          annotations:
            summary: A node that the drill rebooted did not come back.
        - alert: UpheavalFaultNotRecovered
          expr: max by (namespace, kind) (upheaval_faults_total{outcome="not-recovered"}) > 0
          labels: {severity: critical}
          annotations:
            summary: Something that a fault hit did not come back. A command's heal may still be owed.
        - alert: UpheavalNoLeader
          expr: max by (namespace) (upheaval_leader) == 0
          for: 15m
          labels: {severity: warning}
          annotations:
            summary: No copy holds the lease, so nobody would send a rollback.
        - alert: UpheavalDown
          expr: absent(up{job="upheaval", namespace="upheaval"} == 1)
          for: 15m
          labels: {severity: warning}
          annotations:
            summary: No copy answers. An upgrade under way is not being watched.
        - alert: UpheavalPausedForADay
          expr: max by (namespace) (upheaval_paused) == 1
          for: 24h
          labels: {severity: info}
          annotations:
            summary: The drill is still paused. `upheaval unpause` lets it go on.
