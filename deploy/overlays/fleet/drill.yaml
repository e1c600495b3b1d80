apiVersion: upheaval/v1
kind: Drill
name: rollback-at-half
upgrade:
  to: 4.20.2
rollback:
  at: 50%
reboots:
  mode: mixed
