# shellcheck shell=bash disable=SC2154 # variables are from vm.sh
# Scenarios in which the image runs in the cluster, from deploy/, with its own service account.

account=system:serviceaccount:upheaval:upheaval

# load_program NODE...: gives them the image of the program as it is now.
load_program() {
    local node
    program_image
    dd if="$lab/images/upheaval-1.tar" of="$lab/parcel.img" bs=1M conv=notrunc status=none
    for node; do
        jq -n --arg node "$node" '
            {apiVersion: "v1", kind: "Pod", metadata: {name: "load-\($node)", namespace: "shop"}, spec: {
                nodeName: $node, restartPolicy: "Never", hostNetwork: true,
                volumes: [{name: "host", hostPath: {path: "/"}}],
                containers: [{name: "load", image: "lab.invalid/busybox:1",
                    securityContext: {privileged: true}, volumeMounts: [{name: "host", mountPath: "/host"}],
                    command: ["chroot", "/host", "sh", "-c",
                        "ctr -n k8s.io images import /dev/nvme0n3 && sync"]}]}}' | kube create -f - >/dev/null
    done
    for node; do
        within 900 pod_ended "load-$node" || die "$node did not load the image in time"
        expect "$node has the image" Succeeded "$(kube -n shop get pod "load-$node" -o 'jsonpath={.status.phase}')"
        kube -n shop delete pod "load-$node" >/dev/null
    done
}

# deploy OVERLAY [PATCH]: edits a copy as deploy/README.md tells users to. The drill is on stdin.
deploy() (
    local kustomize=$lab/tools/kustomize
    cp -r "$repo/deploy" "$work/"
    cd "$work/deploy/overlays/$1" || exit
    cat >drill.yaml
    sed -i 's|components/openshift|components/workloads|; /components\/monitoring/d' kustomization.yaml
    # The lab has no storage class.
    sed -i '/storage.yaml/d; s|persistentVolumeClaim: .*|emptyDir: {}|' ./*.yaml
    "$kustomize" edit set image upheaval=lab.invalid/upheaval:1
    [[ -z ${2:-} ]] || "$kustomize" edit add patch --group batch --kind Job --patch "$2"
    "$kustomize" build . | kube apply -f - >/dev/null
)

job_ending() {
    kube -n upheaval get job upheaval -o json 2>/dev/null |
        jq -er '.status.conditions[]? | select(.status == "True").type | select(test("^(Complete|Failed)$"))'
}

save_pod_logs() {
    local pod
    for pod in $(kube -n upheaval get pods -l app.kubernetes.io/name=upheaval -o name); do
        kube -n upheaval logs "$pod" >"$work/${pod#pod/}.log" 2>&1 || true
    done
}

image_requests() {
    writes "$account" patch deployments | jq -r '.requestObject | .. | .image? // empty' | xargs
}

scenario_in_cluster() {
    local boot
    boot=$(boot_ids node-2 | tail -n 1)
    load_program node-2
    slow_deployment 4 60 "$(on_node node-1)"
    # Pinned, so that the node which the drill reboots is sure to be its own.
    {
        drill_header own-node
        cat <<YAML
rollback: {at: 50%}
reboots:
  mode: force
  delay: 5s..5s
  max: 1
  startTimeout: 5m
  selector: kubernetes.io/hostname=node-2
  image: lab.invalid/busybox:1
YAML
    } | deploy job '[{"op": "add", "path": "/spec/template/spec/nodeSelector",
        "value": {"kubernetes.io/hostname": "node-2"}}]'
    within 3600 job_ending >/dev/null || die "the Job did not end within an hour"
    save_pod_logs

    expect "the Job succeeds" Complete "$(job_ending)"
    expect "its own node was reset" force "$(ending_of node-2 "$boot")"
    expect_boots 1
    expect "a later pod, without the first one's folder, finished the drill" true \
        "$(writes system:kube-controller-manager create pods |
            jq -s 'map(select(.objectRef.namespace == "upheaval")) | length > 1')"
    expect_pods_made "$account" 1 1
    expect "the upgrade and the rollback were each requested once" \
        "lab.invalid/app:2 lab.invalid/app:1" "$(image_requests)"
    expect "every pod is back on the first image" lab.invalid/app:1 "$(pod_images)"
    expect_no_pods_left
}

soak_pods() { kube -n upheaval get pods -l app.kubernetes.io/component=soak -o name; }

# pod_get POD PATH: the image has no shell, and the host no route to a pod, so the pod's node asks.
pod_get() {
    local node address
    read -r node address < <(kube -n upheaval get "$1" -o 'jsonpath={.spec.nodeName} {.status.podIP}{"\n"}')
    kube -n shop exec "$(kube -n shop get pods -l app=shell --field-selector "spec.nodeName=$node" -o name)" \
        -- sh -c "{ printf 'GET $2 HTTP/1.0\r\n\r\n'; sleep 3; } | nc $address 8080" | sed '1,/^\r$/d'
}

# metric_is NAME VALUES: the values that the soak's pods report, in rising order.
metric_is() {
    local pod
    [[ $(for pod in $(soak_pods); do pod_get "$pod" /metrics; done 2>/dev/null |
        awk -v name="$1" '$1 == name { print $2 + 0 }' | sort -n | xargs) == "$2" ]]
}

scenario_soak() {
    local pod passed='upheaval_rounds_total{verdict="pass"}'
    load_program "${nodes[@]}"
    workload DaemonSet shell '{}' '{hostNetwork: true}'
    slow_deployment 4 20
    rolled_out daemonset/shell
    {
        drill_header soak
        printf '%s\n' 'rollback: {at: 50%}' 'repeat: {times: 2, pause: 5s}'
    } | deploy soak
    trap save_pod_logs EXIT
    kube -n upheaval rollout status deployment/upheaval --timeout 10m >/dev/null
    ok "both copies are ready"
    within 120 metric_is upheaval_leader '0 1' || die "there is not one leader and one standby"
    ok "one copy leads"

    poll=10 within 1800 metric_is "$passed" '2 2' || die "the copies do not both report two passed rounds"
    ok "two rounds pass"
    for pod in $(soak_pods); do pod_get "$pod" /metrics | "$lab/tools/promtool" check metrics; done
    ok "promtool accepts the metrics"
    expect "no copy has restarted" '0 0' \
        "$(kube -n upheaval get pods -o 'jsonpath={..containerStatuses[0].restartCount}')"

    save_pod_logs
    kube -n upheaval delete pods -l app.kubernetes.io/component=soak >/dev/null
    within 600 metric_is "$passed" '2 2' || die "new pods do not report the finished run"
    expect "new pods start nothing" \
        "lab.invalid/app:2 lab.invalid/app:1 lab.invalid/app:2 lab.invalid/app:1" "$(image_requests)"
}
