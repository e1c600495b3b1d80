# Upgrades an operator whose new version stores its objects in a new API version, and rolls it back.
#
#   cargo build --example operator
#   cargo run -- run examples/operator/drill.yaml
name: operator

lab:
  helm: 3.19.0
  programs:
    "example.com/operator:1": [../../target/debug/examples/operator, "1"]
    "example.com/operator:2": [../../target/debug/examples/operator, "2"]
  setup:
    - [helm, install, widgets, ./chart, --namespace, widgets, --create-namespace, --wait]

upgrade:
  helm:
    release: widgets
    namespace: widgets
    chart: ./chart
    set: {operator: "2"}
  track:
    - {kind: Deployment, namespace: widgets}
    - apiVersion: example.com/v1
      kind: Widget
      namespace: widgets
      updated: self.status.operator == "2"
      healthy: has(self.spec.address)
  timeout: 3m
  settle: 5s

rollback:
  at: 100%

faults:
  - {kind: kill, process: kube-apiserver, delay: 0s, max: 1}
