# Starts an upgrade, reboots masters while it runs, and rolls back half-way.
#
#   upheaval run config/rollback-drill.yaml --simulate    # the built-in cluster
#   upheaval run config/rollback-drill.yaml --dry-run     # your cluster, preflight only
#
# A rollback can break a cluster for good. Use one that you can lose.
apiVersion: upheaval/v1
kind: Drill
name: rollback-at-half
seed: 42 # remove it for other reboot times on each run

upgrade:
  to: 4.20.2 # one that `oc adm upgrade` offers, or a release image

rollback:
  at: 50% # of the release's operators updated

reboots:
  mode: mixed # some clean shutdowns, some hard resets
  delay: 0s..90s # before each reboot
  cooldown: 5m..15m # from the start of one reboot to the delay of the next
