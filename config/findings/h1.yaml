# A key that the upgrade adds to a Secret's `stringData` survives the rollback, with Helm 3.19.0 and 4.2.0.
#
#   upheaval run config/findings/h1.yaml
apiVersion: upheaval/v1
kind: Drill
name: h1

lab:
  kubernetes: 1.34.3
  helm: 4.2.0
  masters: 1
  workers: 1
  setup:
    - [helm, install, shop, ./chart, --set, finding=h1]

upgrade:
  helm: {release: shop, namespace: default, chart: ./chart, set: {upgraded: true}}
  timeout: 2m
  settle: 5s
  settleTimeout: 1m

rollback:
  at: 100%
