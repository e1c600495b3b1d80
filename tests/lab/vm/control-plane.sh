#!/usr/bin/env bash
# The control plane of the virtual machines. Unlike the product's lab, it listens where real kubelets
# can reach it. vm.sh runs it within their network namespace.
#
#   control-plane.sh start DIR IP:PORT [ETCD_URLS]   Start it, and return when it is ready. Without
#                                                    ETCD_URLS it starts one member of its own.
#   control-plane.sh kill-apiserver DIR              SIGKILL the API server.
#   control-plane.sh start-apiserver DIR             Start it again.
#   control-plane.sh stop DIR                        End every process. The files stay.
#
# Files in DIR:
#   pki/                   Made by `make_pki` before the start.
#   kubeconfig             The cluster-admin `drill`, for the program under test.
#   admin.kubeconfig       The cluster-admin `admin`, for the test itself.
#   audit.log              A JSON line for each write, with its body.
#   bin/kubectl, and NAME.log for each process.
set -euo pipefail
shopt -s inherit_errexit

here=$(dirname "$(realpath "$0")")
# shellcheck source-path=SCRIPTDIR
{
    . "$here/../lib/common.sh"
    . "$here/../lib/tools.sh"
    . "$here/credentials.sh"
}

admin() { "$dir/bin/kubectl" --kubeconfig "$dir/admin.kubeconfig" --cache-dir "$dir/kubectl" "$@"; }

answers() { admin get --request-timeout 20s --raw "$1" >/dev/null 2>&1; }

answers_or_is_gone() { gone "$dir/$1" || answers "$2"; }

# await NAME PATH: waits for the API to serve PATH, for as long as the process NAME lives.
await() {
    poll=0.5 within 600 answers_or_is_gone "$1" "$2" && alive "$dir/$1"
}

failed() {
    tail -n 15 "$dir/$1.log" >&2
    die "$1 did not become ready: see $dir/$1.log"
}

audit_policy() {
    cat <<YAML
apiVersion: audit.k8s.io/v1
kind: Policy
omitStages: [RequestReceived]
rules:
  - {level: None, users: ["system:apiserver"]}
  - {level: None, verbs: [get, list, watch]}
  - {level: None, resources: [{group: coordination.k8s.io, resources: [leases]}]}
  - {level: Request}
YAML
}

# apiserver_flags IP:PORT ETCD_URLS
apiserver_flags() {
    printf -- '--%s\n' \
        "etcd-servers=$2" "bind-address=${1%:*}" "secure-port=${1##*:}" \
        "advertise-address=${1%:*}" endpoint-reconciler-type=none \
        service-cluster-ip-range=10.96.0.0/16 kubelet-preferred-address-types=InternalIP \
        "tls-cert-file=$dir/pki/server.crt" "tls-private-key-file=$dir/pki/server.key" \
        "token-auth-file=$dir/pki/tokens.csv" authorization-mode=Node,RBAC \
        service-account-issuer=https://kubernetes.default.svc \
        "service-account-key-file=$dir/pki/service-accounts.key" \
        "service-account-signing-key-file=$dir/pki/service-accounts.key" \
        etcd-count-metric-poll-period=0 etcd-readycheck-timeout=15s etcd-healthcheck-timeout=15s \
        allow-privileged "audit-policy-file=$dir/audit-policy.yaml" "audit-log-path=$dir/audit.log" \
        audit-log-maxsize=10000
}

start_apiserver() {
    local flags
    gone "$dir/kube-apiserver" || die "the API server in $dir is already running"
    mapfile -t flags <"$dir/kube-apiserver.flags"
    # It exits if its first writes are slow, as on a busy machine, and gets further each time.
    for _ in 1 2 3 4 5; do
        spawn "$dir/kube-apiserver" "$dir/bin/kube-apiserver" "${flags[@]}"
        await kube-apiserver /readyz && await kube-apiserver /api/v1/namespaces/default && return
        end "$dir/kube-apiserver"
    done
    failed kube-apiserver
}

# start_client NAME FLAG...: without leader election, so that it outlives the API server.
start_client() {
    spawn "$dir/$1" "$dir/bin/$1" --kubeconfig "$dir/$1.kubeconfig" --secure-port 0 \
        --leader-elect=false "${@:2}"
}

# start IP:PORT [ETCD_URLS]
start() {
    local name url=https://${1:?start needs IP:PORT} etcd=${2:-}
    ln -sT "$(tool_folder etcd kube-apiserver kube-controller-manager kube-scheduler kubectl)" "$dir/bin"
    trap stop EXIT
    add_user "$dir" "$url" drill system:masters "$dir/kubeconfig"
    add_user "$dir" "$url" admin system:masters "$dir/admin.kubeconfig"
    for name in kube-controller-manager kube-scheduler; do
        add_user "$dir" "$url" "system:$name" system:masters "$dir/$name.kubeconfig"
    done
    if [[ -z $etcd ]]; then
        # The namespace is ours alone, so etcd's usual ports are free.
        etcd=http://127.0.0.1:2379
        spawn "$dir/etcd" "$dir/bin/etcd" --data-dir "$dir/etcd-data" \
            --listen-client-urls "$etcd" --advertise-client-urls "$etcd" \
            --listen-peer-urls http://127.0.0.1:2380
    fi
    audit_policy >"$dir/audit-policy.yaml"
    apiserver_flags "$1" "$etcd" >"$dir/kube-apiserver.flags"
    start_apiserver
    start_client kube-scheduler
    start_client kube-controller-manager --root-ca-file "$dir/pki/ca.crt" \
        --flex-volume-plugin-dir "$dir/flex-volumes" \
        --service-account-private-key-file "$dir/pki/service-accounts.key"
    await kube-controller-manager /api/v1/namespaces/default/serviceaccounts/default ||
        failed kube-controller-manager
    trap - EXIT
}

stop() {
    local name
    for name in kube-scheduler kube-controller-manager kube-apiserver etcd; do
        end "$dir/$name"
    done
}

[[ $# -ge 2 ]] || { usage >&2 && exit 2; }
dir=$(realpath -m "$2")
case $1 in
start) start "${@:3}" ;;
kill-apiserver) end "$dir/kube-apiserver" ;;
start-apiserver) start_apiserver ;;
stop) stop ;;
*) die "there is no command $1" ;;
esac
