# The chart renames its claim. The rollback makes a new, empty one under the old name.
#
#   upheaval run config/findings/h9.yaml
apiVersion: upheaval/v1
kind: Drill
name: h9

lab:
  kubernetes: 1.34.3
  helm: 4.2.0
  masters: 1
  workers: 1
  setup:
    - [helm, install, shop, ./chart, --set, finding=h9]

upgrade:
  helm: {release: shop, namespace: default, chart: ./chart, set: {upgraded: true}}
  timeout: 2m
  settle: 5s
  settleTimeout: 1m

rollback:
  at: 100%
