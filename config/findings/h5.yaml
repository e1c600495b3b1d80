# The upgrade changes a CRD's storage version, and the rollback is refused for its `storedVersions`.
#
#   upheaval run config/findings/h5.yaml
apiVersion: upheaval/v1
kind: Drill
name: h5

lab:
  kubernetes: 1.34.3
  helm: 4.2.0
  masters: 1
  workers: 1
  setup:
    - [helm, install, shop, ./chart, --set, finding=h5]

upgrade:
  helm: {release: shop, namespace: default, chart: ./chart, set: {upgraded: true}}
  timeout: 2m
  settle: 5s
  settleTimeout: 1m

rollback:
  at: 100%
