# Kubernetes 1.31 cannot read a ResourceClaim that 1.32 has stored again, and still says that it is ready.
#
#   upheaval run config/findings/k4.yaml
apiVersion: upheaval/v1
kind: Drill
name: k4

lab:
  kubernetes: 1.31.4
  masters: 1
  workers: 1
  flags:
    kube-apiserver:
      - --feature-gates=DynamicResourceAllocation=true
      - --runtime-config=resource.k8s.io/v1alpha3=true
  load: [objects/resource-claim.yaml]

upgrade:
  kubernetes:
    to: 1.32.3
    flags:
      kube-apiserver:
        - --feature-gates=DynamicResourceAllocation=true
        - --runtime-config=resource.k8s.io/v1alpha3=true,resource.k8s.io/v1beta1=true
  timeout: 3m
  settle: 5s
  settleTimeout: 1m

rollback:
  at: 100%
  hold: {rewrite: true}
