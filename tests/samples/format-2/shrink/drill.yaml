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

