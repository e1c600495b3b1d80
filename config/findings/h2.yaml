# The upgrade adds TCP 53 beside UDP 53 in a Service, and the rollback of Helm 3.19.0 removes both. 4.2.0 is fine.
#
#   upheaval run config/findings/h2.yaml
apiVersion: upheaval/v1
kind: Drill
name: h2

lab:
  kubernetes: 1.34.3
  helm: 3.19.0
  masters: 1
  workers: 1
  setup:
    - [helm, install, shop, ./chart, --set, finding=h2]

upgrade:
  helm: {release: shop, namespace: default, chart: ./chart, set: {upgraded: true}}
  timeout: 2m
  settle: 5s
  settleTimeout: 1m

rollback:
  at: 100%
