apiVersion: upheaval/v1
kind: Drill
name: nightly
cluster:
  # Any other cluster is refused: oc get clusterversion version -o jsonpath='{.spec.clusterID}'
  id: 00000000-0000-0000-0000-000000000000
upgrade:
  to: 4.20.2
rollback:
  at: 50%
reboots:
  mode: mixed
