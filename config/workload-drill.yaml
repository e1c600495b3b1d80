# For any Kubernetes cluster: rolls out new images, reboots nodes meanwhile, and restores the
# old images once half of the pods are updated.
apiVersion: upheaval/v1
kind: Drill
name: shop-rollout
seed: 42

upgrade:
  workloads:
    - kind: StatefulSet
      namespace: shop
      name: queue
      images: {queue: "registry.example/shop/queue:2"} # by container name
      stage: 1
    # These two go together, once the queue has converged.
    - kind: Deployment
      namespace: shop
      name: api
      images: {api: "registry.example/shop/api:2"}
      stage: 2
    - kind: Deployment
      namespace: shop
      name: web
      images: {web: "registry.example/shop/web:2"}
      stage: 2
  timeout: 20m
  settle: 2m

rollback:
  at: 50% # of all their pods

reboots:
  # Workers. A managed cluster shows no control plane, so there a selector is required.
  selector: "!node-role.kubernetes.io/control-plane"
  delay: 0s..5s # a rollout is over in minutes
  cooldown: 1m..2m
  max: 2
