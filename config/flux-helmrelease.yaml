# Raises the chart's version in a Flux HelmRelease, and lowers it again at half of the pods.
#
# Run against: no Flux. The fields are those of its helm.toolkit.fluxcd.io/v2 API.
# First suspend the Kustomization that owns the HelmRelease, or it will put the old version back.
# Going back: Flux upgrades to the older chart, so upgrade hooks run and rollback hooks do not.
# Many charts do not support that.
apiVersion: upheaval/v1
kind: Drill
name: flux-helmrelease

upgrade:
  patch:
    object: {apiVersion: helm.toolkit.fluxcd.io/v2, kind: HelmRelease, namespace: shop, name: shop}
    merge: {spec: {chart: {spec: {version: 2.0.0}}}}
  track:
    # Every workload here must get a new pod template from the chart.
    - {kind: Deployment, namespace: shop, selector: app.kubernetes.io/instance=shop}
    # It has to be Ready at the end.
    - {apiVersion: helm.toolkit.fluxcd.io/v2, kind: HelmRelease, namespace: shop, name: shop}
  timeout: 20m
  settle: 2m

rollback:
  at: 50%

reboots:
  delay: 0s..5s
  max: 1
