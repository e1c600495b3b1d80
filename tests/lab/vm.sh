#!/usr/bin/env bash
# Three virtual machines that really reboot, under a real control plane. Needs root.
#
#   vm.sh                      All of the following, in order.
#   vm.sh build                Install what is missing, and build the guests' disk (cached).
#   vm.sh up                   Boot a new cluster, and return when it is healthy.
#   vm.sh run [SCENARIO...]    Build the program and run these, or all:
#                              drill script guard in-cluster soak dead-node, or with etcd inside:
#                              freeze kill kill-pod isolate stop-kubelet reload early-end.
#   vm.sh kubectl ARG...       Run kubectl against the cluster.
#   vm.sh down                 End every process. Consoles, logs and reports stay.
#
#   UPHEAVAL_BIN       The program to test, statically linked. Default: a release build of this tree.
#   UPHEAVAL_LAB_ETCD  `inside` puts an etcd member in each guest, which is slow under emulation.
#   UPHEAVAL_LAB_DIR   Where the lab keeps its files. Default: ${XDG_CACHE_HOME:-~/.cache}/upheaval/lab.
set -euo pipefail
shopt -s inherit_errexit

here=$(dirname "$(realpath "$0")")
repo=$(realpath "$here/../..")
# shellcheck source-path=SCRIPTDIR
{
    . "$here/lib/common.sh"
    . "$here/lib/tools.sh"
    . "$here/vm/credentials.sh"
    . "$here/vm/build.sh"
    . "$here/vm/images.sh"
    . "$here/vm/cluster.sh"
    . "$here/vm/checks.sh"
    . "$here/vm/scenarios.sh"
    . "$here/vm/faults.sh"
    . "$here/vm/scripts.sh"
    . "$here/vm/deployed.sh"
}

lab=$(realpath -m "${UPHEAVAL_LAB_DIR:-$cache/lab}")
netns=upheaval-$(sha256sum <<<"$lab" | cut -c1-8)
scenarios=(drill script guard in-cluster soak dead-node)
fault_scenarios=(freeze kill kill-pod isolate stop-kubelet reload early-end)
poll=2

build() {
    install_host_packages
    build_guest
    tools=$(tool_folder etcd etcdctl kubectl kustomize promtool)
}

require_up() {
    [[ -e /run/netns/$netns ]] || die "the lab is not up: run $0 up"
}

# A process for each scenario, so that `set -e` holds inside it and a failure ends only that one.
run() {
    local name began failed=()
    [[ $# -gt 0 || ! -e $lab/etcd-inside ]] || set -- "${fault_scenarios[@]}"
    (($#)) || set -- "${scenarios[@]}"
    for name; do
        [[ " ${scenarios[*]} ${fault_scenarios[*]} " == *" $name "* ]] ||
            die "no scenario '$name': try ${scenarios[*]} ${fault_scenarios[*]}"
    done
    require_up
    build_program
    for name; do
        began=$SECONDS
        say "== $name"
        if ip netns exec "$netns" "$here/vm.sh" scenario "$name"; then
            echo "pass $name ($((SECONDS - began)) s)"
        else
            echo "FAIL $name ($((SECONDS - began)) s): see $lab/$name"
            failed+=("$name")
        fi
    done
    ((${#failed[@]} == 0)) || die "failed: ${failed[*]}"
}

case ${1:-} in -h | --help) usage && exit ;; esac
((EUID == 0)) || die "the lab needs root, for its network namespace and the guests' file system"

case ${1:-all} in
all)
    build
    require_down
    trap down EXIT
    up
    run
    ;;
build) build ;;
up)
    build
    require_down
    trap down EXIT
    up
    trap - EXIT
    ;;
run) run "${@:2}" ;;
kubectl) require_up && kube "${@:2}" ;;
down) down ;;
scenario)
    [[ $(ip netns identify) == "$netns" ]] || die "start scenarios with $0 run"
    begin_scenario "$2"
    "scenario_${2//-/_}"
    ;;
*)
    usage >&2
    exit 2
    ;;
esac
