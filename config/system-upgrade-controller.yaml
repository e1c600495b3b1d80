# Raises the version in a Plan of the system-upgrade-controller, and reboots a k3s server meanwhile.
# Give the Plan `cordon: true` and `concurrency: 1`, so that the guard sees which server it is on.
# The guard allows a reboot only with at least three etcd members.
#
# Run against: no such controller, and no k3s. The fields are those of its upgrade.cattle.io/v1 API.
# Going back: NOT SUPPORTED. The k3s-upgrade image refuses a downgrade and leaves the node cordoned,
# so this drill has no rollback.
apiVersion: upheaval/v1
kind: Drill
name: k3s-servers

upgrade:
  patch:
    object: {apiVersion: upgrade.cattle.io/v1, kind: Plan, namespace: system-upgrade, name: server-plan}
    merge: {spec: {version: v1.34.3+k3s1}}
  track:
    - kind: Node
      selector: node-role.kubernetes.io/control-plane
      updated: self.status.nodeInfo.kubeletVersion == "v1.34.3+k3s1"
    # A server shows its new version before its Job has succeeded. The controller has set this
    # condition since v0.13.4.
    - apiVersion: upgrade.cattle.io/v1
      kind: Plan
      namespace: system-upgrade
      name: server-plan
      healthy: self.status.conditions.exists(c, c.type == "Complete" && c.status == "True")
  timeout: 45m

reboots:
  delay: 0s..30s
  max: 1
