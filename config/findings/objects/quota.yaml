apiVersion: v1
kind: ResourceQuota
metadata: {name: fast-disks}
spec:
  hard: {requests.storage: 1Gi}
  scopeSelector:
    matchExpressions: [{scopeName: VolumeAttributesClass, operator: In, values: [fast]}]
