# The chart drops an object with `resource-policy: keep`, and the rollback of Helm 3.19.0 or 4.1.3 fails. 4.2.0 is fine.
#
#   upheaval run config/findings/h3.yaml
apiVersion: upheaval/v1
kind: Drill
name: h3

lab:
  kubernetes: 1.34.3
  helm: 3.19.0
  masters: 1
  workers: 1
  setup:
    - [helm, install, shop, ./chart, --set, finding=h3]

upgrade:
  helm: {release: shop, namespace: default, chart: ./chart, set: {upgraded: true}}
  timeout: 2m
  settle: 5s
  settleTimeout: 1m

rollback:
  at: 100%
