# The chart replaces `replicas: 4` with an autoscaler of at least 4, and the Deployment falls to 1 on the way.
#
#   upheaval run config/findings/h7.yaml
apiVersion: upheaval/v1
kind: Drill
name: h7

lab:
  kubernetes: 1.34.3
  helm: 4.2.0
  masters: 1
  workers: 1
  setup:
    - [helm, install, shop, ./chart, --set, finding=h7]

upgrade:
  helm: {release: shop, namespace: default, chart: ./chart, set: {upgraded: true}}
  timeout: 2m
  settle: 5s
  settleTimeout: 1m

rollback:
  at: 100%
