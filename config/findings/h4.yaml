# A Deployment goes from Recreate to RollingUpdate, and the rollback of Helm 4.2.0 is refused. 3.19.0 is fine.
#
#   upheaval run config/findings/h4.yaml
apiVersion: upheaval/v1
kind: Drill
name: h4

lab:
  kubernetes: 1.34.3
  helm: 4.2.0
  masters: 1
  workers: 1
  setup:
    - [helm, install, shop, ./chart, --set, finding=h4]

upgrade:
  helm: {release: shop, namespace: default, chart: ./chart, set: {upgraded: true}}
  timeout: 2m
  settle: 5s
  settleTimeout: 1m

rollback:
  at: 100%
