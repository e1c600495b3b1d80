apiVersion: resource.k8s.io/v1alpha3
kind: ResourceClaim
metadata: {name: gpu}
spec:
  devices:
    requests: [{name: gpu, deviceClassName: gpu.example.com}]
