apiVersion: upheaval/v1
kind: Drill
name: soak
cluster:
  # Any other cluster is refused: oc get clusterversion version -o jsonpath='{.spec.clusterID}'
  id: 00000000-0000-0000-0000-000000000000
upgrade:
  to: 4.20.2
rollback:
  at: random
reboots:
  mode: mixed
repeat:
  times: forever
  pause: 30m
publishOperator: true
