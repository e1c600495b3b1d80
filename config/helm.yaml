# Upgrades a Helm release, reboots a master meanwhile, and rolls back at half of the changed pods.
#
# Run against: Helm 4.2 and a real controller manager, with a chart of our own and stand-in kubelets.
# Going back: `helm rollback` restores the manifest. It does not undo what a hook did, such as a
# schema migration, and Helm neither upgrades nor restores the CRDs in a chart's crds/ folder.
apiVersion: upheaval/v1
kind: Drill
name: shop-chart

upgrade:
  helm:
    release: shop
    namespace: shop
    chart: oci://registry.example/charts/shop # or a path, relative to this file
    version: 2.0.0
    set: {image.tag: "2"} # on top of the values that the release was given
  timeout: 20m
  settle: 2m
  onFailure: rollback

rollback:
  at: 50%

reboots:
  delay: 0s..5s # a rollout is over in minutes
  max: 1
