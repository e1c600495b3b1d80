# Raises the chart's version in a Flux HelmRelease, and lowers it again once Flux has finished.
#
# Run against: no Flux. The fields are those of its helm.toolkit.fluxcd.io/v2 API.
# First suspend the Kustomization that owns the HelmRelease, or it will put the old version back.
# The HelmRelease must have `chart`, from a HelmRepository. One with `chartRef` refuses this patch,
# and Flux ignores `version` for a chart from a GitRepository or a Bucket.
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
    # Every workload here must get a new pod template from the chart. Flux sets this label.
    - {kind: Deployment, namespace: shop, selector: helm.toolkit.fluxcd.io/name=shop}
    # It has to be Ready, and after the rollback at the chart version that it had.
    - apiVersion: helm.toolkit.fluxcd.io/v2
      kind: HelmRelease
      namespace: shop
      name: shop
      updated: self.status.history[0].chartVersion == "2.0.0"
      failed: self.status.conditions.exists(c, c.type == "Stalled" && c.status == "True")
  timeout: 20m
  settle: 2m

rollback:
  # Flux finishes a running upgrade before it reads the rollback, so an earlier point is inconclusive.
  # For 50%, turn on helm-controller's feature gate CancelHealthCheckOnNewRevision.
  at: 100%

reboots:
  delay: 0s..5s
  max: 1
