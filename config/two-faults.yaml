# A failure to practise on. The built-in cluster can be given a bug that takes two particular reboots.
#
#   upheaval run config/two-faults.yaml --simulate=two-faults --out failed
#   upheaval shrink config/two-faults.yaml --simulate --from failed --out smallest
apiVersion: upheaval/v1
kind: Drill
name: two-faults
seed: 2

upgrade:
  to: 4.20.2
  settle: 1m
  settleTimeout: 5m

rollback:
  at: 50%

reboots:
  mode: mixed
  cooldown: 4m..8m
  max: 10

# On a real cluster: rebuilds it after a failed round, and between the tries of `upheaval shrink`.
# reset: {run: [./rebuild-cluster], timeout: 45m}
