# Kubernetes 1.33 refuses every update of a pod that 1.34 made with `matchLabelKeys` in a spread constraint.
# With `emulate: true` it passes.
#
#   upheaval run config/findings/k2.yaml
apiVersion: upheaval/v1
kind: Drill
name: k2

lab:
  kubernetes: 1.33.4
  masters: 1
  workers: 1
  load: [objects/spread.yaml]

upgrade:
  kubernetes:
    to: 1.34.3
    emulate: false
  timeout: 3m
  settle: 5s
  settleTimeout: 1m

rollback:
  at: 100%
  hold: {replacePods: true}
