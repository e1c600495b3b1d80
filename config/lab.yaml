# Takes three real masters from Kubernetes 1.33 to 1.34, resets one on the way, and rolls back half-way.
# It needs no cluster: the masters are processes on this machine, and end with the drill.
#
#   upheaval run config/lab.yaml    # `upheaval run --lab` does the same
apiVersion: upheaval/v1
kind: Drill
name: kubernetes-upgrade

lab:
  kubernetes: 1.33.4

upgrade:
  kubernetes:
    to: 1.34.3
  timeout: 10m
  settle: 5s
  settleTimeout: 2m

rollback:
  at: 50% # of the masters' static pods upgraded

reboots:
  mode: force # a hard reset
  delay: 2s..6s
  max: 1
  recoveryTimeout: 3m
