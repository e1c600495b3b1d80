apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
cgroupDriver: systemd
staticPodPath: /lab/manifests
resolvConf: ""
localStorageCapacityIsolation: false
# Only the lab's own network namespace can reach this kubelet.
authentication:
  anonymous: {enabled: true}
  webhook: {enabled: false}
authorization: {mode: AlwaysAllow}
# No image can be pulled again, so none may be collected.
imageGCHighThresholdPercent: 100
