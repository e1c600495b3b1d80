#!/usr/bin/env bash
# A real etcd and kube-apiserver on loopback, for tests.
#
#   control-plane.sh install [oc] [kubelet]   Print a folder with etcd, kube-apiserver,
#         kube-controller-manager, kube-scheduler, kubectl, kustomize and promtool. Each comes from
#         KUBEBUILDER_ASSETS or PATH, or else is installed under ${XDG_CACHE_HOME:-~/.cache}/upheaval.
#   control-plane.sh start DIR [OPTION...]    Start an empty cluster, and return when it is ready.
#   control-plane.sh kill-apiserver DIR       SIGKILL the API server.
#   control-plane.sh start-apiserver DIR      Start it again on the same port.
#   control-plane.sh stop DIR                 End every process. The files stay.
#
# Options of start:
#   --no-crds              Plain Kubernetes. Otherwise OpenShift's CRDs are loaded: the real ones
#                          from $UPHEAVAL_TEST_DATA/crds if that is set, else open-schema ones.
#   --controller-manager   Run it too, without the controller that marks silent nodes NotReady.
#   --scheduler            Run it too.
#   --audit-reads          Also log reads and leases, without bodies.
#   --real-nodes           Both of those programs, with every controller and admission plug-in.
#   --listen IP:PORT       A local address for the API server. Default: a free port on 127.0.0.1.
#   --etcd URLS            Use these members, and start none.
#
# Files in DIR:
#   kubeconfig             The cluster-admin `drill`, for the program under test.
#   admin.kubeconfig       The cluster-admin `admin`, for the test itself.
#   audit.log              A JSON line for each write, with its body.
#   url, pki/ca.crt, bin/kubectl, and NAME.log for each process.
set -euo pipefail
shopt -s inherit_errexit

here=$(dirname "$(realpath "$0")")
# shellcheck source-path=SCRIPTDIR source=lib/common.sh
. "$here/lib/common.sh"
# shellcheck source-path=SCRIPTDIR source=lib/tools.sh
. "$here/lib/tools.sh"
# shellcheck source-path=SCRIPTDIR source=lib/credentials.sh
. "$here/lib/credentials.sh"

admin() { "$dir/bin/kubectl" --kubeconfig "$dir/admin.kubeconfig" --cache-dir "$dir/kubectl" "$@"; }

# Prints the first of three unused ports in a row, below those that the kernel hands to clients.
free_ports() {
    local port
    while port=$((10000 + SRANDOM % 7000 * 3)); do
        grep -qsE "$(printf ':(%04X|%04X|%04X) ' $port $((port + 1)) $((port + 2)))" \
            /proc/net/tcp /proc/net/tcp6 || break
    done
    echo "$port"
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
    await kube-apiserver admin wait --for condition=Established --timeout 5s crd --all
}

ready_or_gone() {
    gone "$dir/kube-apiserver" || admin get --request-timeout 20s --raw /readyz >/dev/null 2>&1
}

start_apiserver() {
    local flags
    gone "$dir/kube-apiserver" || die "the API server in $dir is already running"
    mapfile -t flags <"$dir/kube-apiserver.flags"
    # It exits if its first writes are slow, as on a busy machine, and gets further each time.
    for _ in 1 2 3 4 5; do
        spawn "$dir/kube-apiserver" "$dir/bin/kube-apiserver" "${flags[@]}"
        poll=0.5 within 600 ready_or_gone || true
        gone "$dir/kube-apiserver" || break
    done
    await kube-apiserver admin get --request-timeout 20s --raw /readyz
    await kube-apiserver admin get --request-timeout 5s --raw /api/v1/namespaces/default
}

# start_client NAME FLAG...: without leader election, so that it outlives the API server.
start_client() {
    spawn "$dir/$1" "$dir/bin/$1" --kubeconfig "$dir/$1.kubeconfig" --secure-port 0 \
        --leader-elect=false "${@:2}"
}

start() {
    local crds=yes manager='' scheduler='' real_nodes='' reads=None listen='' etcd='' port name path
    while (($#)); do
        case $1 in
        --no-crds) crds= ;;
        --controller-manager) manager=yes ;;
        --scheduler) scheduler=yes ;;
        --audit-reads) reads=Metadata ;;
        --real-nodes) real_nodes=yes manager=yes scheduler=yes ;;
        --listen) listen=${2:?--listen needs IP:PORT} && shift ;;
        --etcd) etcd=${2:?--etcd needs URLs} && shift ;;
        *) die "unknown option $1: see $0 --help" ;;
        esac
        shift
    done
    [[ ! -e $dir/url ]] || die "$dir has held a cluster before: use a new folder"
    mkdir -p "$dir/bin"
    for name in etcd kube-apiserver kubectl ${manager:+kube-controller-manager} \
        ${scheduler:+kube-scheduler}; do
        path=$(tool "$name")
        ln -sf "$path" "$dir/bin/$name"
    done
    trap stop EXIT

    port=$(free_ports)
    listen=${listen:-127.0.0.1:$port}
    local url=https://$listen address=${listen%:*}
    echo "$url" >"$dir/url"
    [[ -d $dir/pki ]] || make_pki "$dir" "$address"
    add_user "$dir" "$url" drill system:masters "$dir/kubeconfig"
    add_user "$dir" "$url" admin system:masters "$dir/admin.kubeconfig"
    for name in kube-controller-manager kube-scheduler; do
        add_user "$dir" "$url" "system:$name" system:masters "$dir/$name.kubeconfig"
    done

    if [[ -z $etcd ]]; then
        etcd=http://127.0.0.1:$((port + 1))
        local peer=http://127.0.0.1:$((port + 2))
        spawn "$dir/etcd" "$dir/bin/etcd" --data-dir "$dir/etcd-data" \
            --listen-client-urls "$etcd" --advertise-client-urls "$etcd" \
            --listen-peer-urls "$peer" --initial-advertise-peer-urls "$peer" \
            --initial-cluster "default=$peer"
    fi

    # These plug-ins leave work for controllers that are not running.
    local plugins_off=TaintNodesByCondition controllers='*,-node-lifecycle-controller'
    [[ -n $manager ]] || plugins_off+=,ServiceAccount
    [[ -z $real_nodes ]] || plugins_off='' controllers='*'
    audit_policy "$reads" >"$dir/audit-policy.yaml"
    printf -- '--%s\n' >"$dir/kube-apiserver.flags" \
        "etcd-servers=$etcd" "bind-address=$address" "secure-port=${listen##*:}" \
        "advertise-address=$address" endpoint-reconciler-type=none \
        service-cluster-ip-range=10.96.0.0/16 kubelet-preferred-address-types=InternalIP \
        "tls-cert-file=$dir/pki/server.crt" "tls-private-key-file=$dir/pki/server.key" \
        "token-auth-file=$dir/pki/tokens.csv" authorization-mode=Node,RBAC \
        service-account-issuer=https://kubernetes.default.svc \
        "service-account-key-file=$dir/pki/service-accounts.key" \
        "service-account-signing-key-file=$dir/pki/service-accounts.key" \
        etcd-count-metric-poll-period=0 etcd-readycheck-timeout=15s etcd-healthcheck-timeout=15s \
        allow-privileged "disable-admission-plugins=$plugins_off" \
        "audit-policy-file=$dir/audit-policy.yaml" "audit-log-path=$dir/audit.log" \
        audit-log-maxsize=10000
    start_apiserver

    [[ -z $crds ]] || load_crds
    [[ -z $scheduler ]] || start_client kube-scheduler
    if [[ -n $manager ]]; then
        start_client kube-controller-manager --controllers "$controllers" \
            --root-ca-file "$dir/pki/ca.crt" --flex-volume-plugin-dir "$dir/flex-volumes" \
            --service-account-private-key-file "$dir/pki/service-accounts.key"
        await kube-controller-manager admin get --raw /api/v1/namespaces/default/serviceaccounts/default
    fi
    trap - EXIT
}

stop() {
    local name
    for name in kube-scheduler kube-controller-manager kube-apiserver etcd; do
        end "$dir/$name"
    done
}

case ${1:-} in
install)
    tool_folder etcd kube-apiserver kube-controller-manager kube-scheduler kubectl kustomize \
        promtool "${@:2}"
    ;;
start | kill-apiserver | start-apiserver | stop)
    dir=$(realpath -m "${2:?$1 needs a folder}")
    [[ $1 == start || $1 == stop || -e $dir/url ]] || die "no cluster was started in $dir"
    case $1 in
    start) start "${@:3}" ;;
    kill-apiserver) end "$dir/kube-apiserver" ;;
    start-apiserver) start_apiserver ;;
    stop) stop ;;
    esac
    ;;
-h | --help) usage ;;
*)
    usage >&2
    exit 2
    ;;
esac
