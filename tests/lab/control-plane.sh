#!/usr/bin/env bash
# A real etcd and kube-apiserver on loopback, for tests.
#
#   control-plane.sh install [NAME...]        Print a folder with etcd, kube-apiserver,
#         kube-controller-manager, kube-scheduler, kubectl, kustomize, promtool, and any of oc,
#         kubelet, helm, prometheus, ruff and mypy. Each comes from KUBEBUILDER_ASSETS or PATH, or else is installed
#         under ${XDG_CACHE_HOME:-~/.cache}/upheaval.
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
# shellcheck source-path=SCRIPTDIR source=lib/kubernetes.sh
. "$here/lib/kubernetes.sh"

start() {
    local crds=yes manager='' scheduler='' real_nodes='' reads=None listen='' etcd='' port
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
    link_tools etcd kube-apiserver kubectl ${manager:+kube-controller-manager} \
        ${scheduler:+kube-scheduler}
    trap stop EXIT

    port=$(free_ports 3)
    listen=${listen:-127.0.0.1:$port}
    make_users "$listen"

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
    apiserver_flags "$etcd" "$listen" "$plugins_off" >"$dir/kube-apiserver.flags"
    start_apiserver kube-apiserver

    [[ -z $crds ]] || load_crds kube-apiserver
    [[ -z $scheduler ]] || start_client kube-scheduler
    [[ -z $manager ]] || start_controller_manager "$controllers"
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
    start-apiserver) start_apiserver kube-apiserver ;;
    stop) stop ;;
    esac
    ;;
-h | --help) usage ;;
*)
    usage >&2
    exit 2
    ;;
esac
