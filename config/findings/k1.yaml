# Kubernetes 1.34.0 restarts every pod of a StatefulSet that an earlier release made. 1.34.3 does not.
#
#   upheaval run config/findings/k1.yaml
apiVersion: upheaval/v1
kind: Drill
name: k1

lab:
  kubernetes: 1.33.4
  masters: 1
  workers: 1
  load: [objects/statefulset.yaml]

upgrade:
  kubernetes:
    to: 1.34.0
  timeout: 3m
  settle: 5s
  settleTimeout: 1m

rollback:
  at: 100%
  hold: 5s
