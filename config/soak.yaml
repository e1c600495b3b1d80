# Upgrades and rolls back again and again in office hours, turning back at another point in
# each round. The summary says from which points the cluster came back.
apiVersion: upheaval/v1
kind: Drill
name: soak

# Pin the cluster, so that the drill starts unattended there and nowhere else:
#   oc get clusterversion version -o jsonpath='{.spec.clusterID}'
# cluster:
#   id: 3f1c6f0e-5b7a-4c1d-9e2f-8a6b4d0c7e19

upgrade:
  to: 4.20.2

rollback:
  at: sweep

reboots:
  mode: mixed
  max: 4 # in each round

repeat:
  times: 10 # or forever. With one point a round, 10 rounds reach 30% of 33 operators
  pause: 30m
  stopOnFailure: true # leaves the cluster as it failed, for you to look at
  windows: # hold back new rounds and reboots, never a rollback
    - days: [mon, tue, wed, thu, fri]
      from: "08:00"
      to: "16:00"
      zone: Europe/Berlin

publishOperator: true # shows in `oc get clusteroperators`

# notify:
#   - urlFrom: SLACK_WEBHOOK # the variable that holds the URL
#     format: slack
