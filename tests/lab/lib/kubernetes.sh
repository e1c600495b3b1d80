# shellcheck shell=bash disable=SC2154 # `dir` is the caller's
# Starts Kubernetes' programs for the cluster in $dir.

admin() { "$dir/bin/kubectl" --kubeconfig "$dir/admin.kubeconfig" --cache-dir "$dir/kubectl" "$@"; }

# free_ports COUNT: prints the first of so many unused ports in a row, below those that the kernel hands
# to clients. One of those could be taken while its server is down.
free_ports() {
    local port
    while port=$((10000 + SRANDOM % 2000 * 10)); do
        # shellcheck disable=SC2046 # one argument for each port
        grep -qsE "$(printf ':%04X |' $(seq "$port" $((port + $1 - 1))))^$" \
            /proc/net/tcp /proc/net/tcp6 || break
    done
    echo "$port"
}

link_tools() {
    local name path
    [[ ! -e $dir/url ]] || die "$dir has held a cluster before: use a new folder"
    mkdir -p "$dir/bin"
    for name; do
        path=$(tool "$name")
        ln -sf "$path" "$dir/bin/$name"
    done
}

# make_users IP:PORT
make_users() {
    local name url=https://$1
    echo "$url" >"$dir/url"
    [[ -d $dir/pki ]] || make_pki "$dir" "${1%:*}"
    add_user "$dir" "$url" drill system:masters "$dir/kubeconfig"
    add_user "$dir" "$url" admin system:masters "$dir/admin.kubeconfig"
    for name in kube-controller-manager kube-scheduler; do
        add_user "$dir" "$url" "system:$name" system:masters "$dir/$name.kubeconfig"
    done
}

# await NAME COMMAND...: waits for COMMAND to succeed, for as long as the process NAME lives.
await() {
    local name=$1 deadline=$((SECONDS + 180))
    shift
    until "$@" >/dev/null 2>&1; do
        if gone "$dir/$name" || ((SECONDS > deadline)); then
            tail -n 15 "$dir/$name.log" >&2
            die "$name did not become ready: see $dir/$name.log"
        fi
        sleep 0.3
    done
}

audit_policy() {
    cat <<YAML
apiVersion: audit.k8s.io/v1
kind: Policy
omitStages: [RequestReceived]
rules:
  - {level: None, users: ["system:apiserver"]}
  - {level: $1, verbs: [get, list, watch]}
  - {level: $1, resources: [{group: coordination.k8s.io, resources: [leases]}]}
  - {level: Metadata, resources: [{group: apiextensions.k8s.io}]}
  - {level: Request}
YAML
}

open_crd() {
    local group=$1 kind=$2 plural=${2,,}s
    cat <<YAML
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: $plural.$group}
spec:
  group: $group
  scope: Cluster
  names: {kind: $kind, plural: $plural}
  versions:
    - name: v1
      served: true
      storage: true
      subresources: {status: {}}
      schema:
        openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}
YAML
}

# load_crds NAME: while that process lives.
load_crds() {
    if [[ -n ${UPHEAVAL_TEST_DATA:-} ]]; then
        admin create --validate=false -f "$UPHEAVAL_TEST_DATA/crds"
    else
        {
            open_crd config.openshift.io ClusterVersion
            open_crd config.openshift.io ClusterOperator
            open_crd config.openshift.io Infrastructure
            open_crd operator.openshift.io Etcd
            open_crd machineconfiguration.openshift.io MachineConfigPool
        } | admin create --validate=false -f -
    fi >/dev/null
    await "$1" admin wait --for condition=Established --timeout 5s crd --all
}

# apiserver_flags ETCD_URLS IP:PORT PLUGINS_TO_DISABLE
apiserver_flags() {
    printf -- '--%s\n' \
        "etcd-servers=$1" "bind-address=${2%:*}" "secure-port=${2##*:}" \
        "advertise-address=${2%:*}" endpoint-reconciler-type=none \
        service-cluster-ip-range=10.96.0.0/16 kubelet-preferred-address-types=InternalIP \
        "tls-cert-file=$dir/pki/server.crt" "tls-private-key-file=$dir/pki/server.key" \
        "token-auth-file=$dir/pki/tokens.csv" authorization-mode=Node,RBAC \
        service-account-issuer=https://kubernetes.default.svc \
        "service-account-key-file=$dir/pki/service-accounts.key" \
        "service-account-signing-key-file=$dir/pki/service-accounts.key" \
        etcd-count-metric-poll-period=0 etcd-readycheck-timeout=15s etcd-healthcheck-timeout=15s \
        allow-privileged "disable-admission-plugins=$3" \
        "audit-policy-file=$dir/audit-policy.yaml" "audit-log-path=$dir/audit.log" \
        audit-log-maxsize=10000
}

ready_or_gone() {
    gone "$dir/$1" || admin "${@:2}" get --request-timeout 20s --raw /readyz >/dev/null 2>&1
}

# start_apiserver NAME [KUBECTL_FLAG...]: with the flags in NAME.flags, and at the version in
# NAME.version if there is one. Returns when it is ready.
start_apiserver() {
    local name=$1 flags program=$dir/bin/kube-apiserver
    shift
    [[ ! -e $dir/$name.version ]] || program+=@$(<"$dir/$name.version")
    gone "$dir/$name" || die "the API server in $dir is already running"
    mapfile -t flags <"$dir/$name.flags"
    # It exits if its first writes are slow, as on a busy machine, and gets further each time.
    for _ in 1 2 3 4 5; do
        spawn "$dir/$name" "$program" "${flags[@]}"
        poll=0.5 within 600 ready_or_gone "$name" "$@" || true
        gone "$dir/$name" || break
    done
    await "$name" admin "$@" get --request-timeout 20s --raw /readyz
    await "$name" admin "$@" get --request-timeout 5s --raw /api/v1/namespaces/default
}

# start_client NAME FLAG...: without leader election, so that it outlives the API server.
start_client() {
    spawn "$dir/$1" "$dir/bin/$1" --kubeconfig "$dir/$1.kubeconfig" --secure-port 0 \
        --leader-elect=false "${@:2}"
}

# start_controller_manager CONTROLLERS
start_controller_manager() {
    start_client kube-controller-manager --controllers "$1" \
        --root-ca-file "$dir/pki/ca.crt" --flex-volume-plugin-dir "$dir/flex-volumes" \
        --service-account-private-key-file "$dir/pki/service-accounts.key"
    await kube-controller-manager admin get --raw /api/v1/namespaces/default/serviceaccounts/default
}
