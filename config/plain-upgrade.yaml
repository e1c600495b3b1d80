# An upgrade with no faults: the baseline to compare other drills with.
apiVersion: upheaval/v1
kind: Drill
name: plain-upgrade

upgrade:
  to: 4.20.2
  expectWithin: 100m # slower fails one check, and the upgrade goes on
  settle: 10m # the cluster must then stay healthy for this long

probes:
  - name: kube-api # both built-in API probes
    budget: 60s # of outage, for each
  # Your own endpoints are watched in the same way:
  # - name: shop
  #   url: https://shop.example/healthz
  #   budget: 30s
