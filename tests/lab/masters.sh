#!/usr/bin/env bash
# Three real masters as plain processes on loopback: each an etcd member and a kube-apiserver, behind a
# balancer, with the real controller manager and scheduler. The kubelets are a stand-in, so no container
# runs. It needs no root, and installs what is missing as control-plane.sh does.
#
#   masters.sh start [DIR] [--crds]   Start it, and print a kubeconfig and a drill that works on it.
#                                     --crds also loads OpenShift's CRDs.
#   masters.sh start [DIR] --kubernetes-upgrade
#                                     The same on Kubernetes 1.33, with a drill that upgrades it to 1.34.
#   masters.sh move DIR VERSION       Take the API servers to 1.33 or 1.34, one at a time. That drill's
#                                     `run` and `undo`.
#   masters.sh reboot DIR NODE MODE   End that master's processes, `graceful` or `force`, and start them
#                                     again a few seconds later. The drill's `reboots.command`.
#   masters.sh break DIR              The next master to reboot comes back without its etcd member.
#   masters.sh freeze DIR NODE        SIGSTOP that master's etcd member.
#   masters.sh thaw DIR NODE          Let it go on.
#   masters.sh is-frozen DIR NODE     Exit with 0 just while it is stopped. These three serve a `command` fault.
#   masters.sh leader DIR             Print the master whose member leads. For `etcd.leader`.
#   masters.sh snapshot DIR           Save etcd's data.
#   masters.sh restore DIR            Put that data back on every member, and lose all writes since.
#   masters.sh stop DIR               End every process. The files stay.
#
# DIR has the files of control-plane.sh, drill.yaml, and a folder for each master with its logs.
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
# shellcheck source-path=SCRIPTDIR source=masters/upgrade.sh
. "$here/masters/upgrade.sh"

masters=(master-0 master-1 master-2)
workers=(worker-0 worker-1)
seconds_off=3

# The kubelet's stand-in runs a node for as long as it has this file.
boot() { cp /proc/sys/kernel/random/uuid "$dir/$1/boot-id.new" && mv -f "$dir/$1/boot-id"{.new,}; }

# What both etcd and a restore need to know of the member.
member_flags() {
    local node peers=''
    for node in "${masters[@]}"; do peers+=,$node=$(<"$dir/$node/peer.url"); done
    printf -- '--%s\n' "name=$1" "data-dir=$dir/$1/etcd-data" "initial-cluster=${peers#,}" \
        "initial-advertise-peer-urls=$(<"$dir/$1/peer.url")"
}

start_member() {
    local flags url
    mapfile -t flags < <(member_flags "$1")
    url=$(<"$dir/$1/etcd.url")
    # With the default timings, busy cores start elections.
    spawn "$dir/$1/etcd" "$dir/bin/etcd" "${flags[@]}" --listen-peer-urls "$(<"$dir/$1/peer.url")" \
        --listen-client-urls "$url" --advertise-client-urls "$url" \
        --heartbeat-interval 250 --election-timeout 2500
}

start_server() { start_apiserver "$1/kube-apiserver" --server "$(<"$dir/$1/api.url")"; }

start_masters() {
    local node
    for node in "${masters[@]}"; do start_member "$node"; done
    # Started together, API servers can fail to come up.
    for node in "${masters[@]}"; do start_server "$node"; done
}

start_controllers() {
    start_client kube-scheduler
    start_controller_manager '*'
}

write_drill() {
    cat >"$dir/drill.yaml" <<YAML
name: three-masters
upgrade:
  workloads:
    - {kind: Deployment, namespace: default, name: web, images: {web: "registry.example/web:2"}}
  settle: 10s
  settleTimeout: 90s
rollback: {at: 50%}
reboots:
  mode: mixed
  delay: 1s..3s
  cooldown: 0s
  max: 2
  recoveryTimeout: 3m
  command: ["$here/masters.sh", reboot, "$dir", "{node}", "{mode}"]
YAML
}

# One pod at a time, so that both reboots fall within the rollout.
add_workload() {
    admin create -f - >/dev/null <<YAML
apiVersion: apps/v1
kind: Deployment
metadata: {name: web, namespace: default}
spec:
  replicas: 12
  strategy: {rollingUpdate: {maxSurge: 1, maxUnavailable: 0}}
  selector: {matchLabels: {app: web}}
  template:
    metadata: {labels: {app: web}}
    spec: {containers: [{name: web, image: "registry.example/web:1"}]}
YAML
    await kubelets admin rollout status deployment/web --timeout 20s
}

start() {
    local node port balancer
    link_tools etcd etcdctl kube-apiserver kube-controller-manager kube-scheduler kubectl python3
    [[ -z $upgrade ]] || link_both_versions
    trap stop EXIT
    say "starting three masters in $dir"
    port=$(free_ports 10)
    balancer=$port
    make_users "127.0.0.1:$balancer"
    audit_policy None >"$dir/audit-policy.yaml"
    # The servers append to a log that is there, and would each replace one that is not.
    touch "$dir/audit.log"
    for node in "${masters[@]}" "${workers[@]}"; do mkdir "$dir/$node" && boot "$node"; done
    for node in "${masters[@]}"; do
        echo "http://127.0.0.1:$((++port))" >"$dir/$node/etcd.url"
        echo "http://127.0.0.1:$((++port))" >"$dir/$node/peer.url"
        echo "https://127.0.0.1:$((++port))" >"$dir/$node/api.url"
        {
            apiserver_flags "$(<"$dir/$node/etcd.url")" "127.0.0.1:$port" ''
            echo --shutdown-watch-termination-grace-period=1s
        } >"$dir/$node/kube-apiserver.flags"
        [[ -z $upgrade ]] || echo "$old_version" >"$dir/$node/kube-apiserver.version"
    done
    start_masters
    # Resolved, since Python finds its library from where it is run.
    spawn "$dir/balancer" "$(realpath "$dir/bin/python3")" -B "$here/masters/balancer.py" "$dir"
    spawn "$dir/kubelets" "$(realpath "$dir/bin/python3")" -B "$here/masters/kubelets.py" "$dir"
    await balancer admin get --raw /readyz
    [[ -z $crds ]] || load_crds balancer
    start_controllers
    add_workload
    await kubelets admin -n kube-system wait --for condition=Ready --timeout 5s pod --all
    if [[ -n $upgrade ]]; then write_upgrade_drill; else write_drill; fi
    trap - EXIT
    cat <<TEXT
kubeconfig: $dir/kubeconfig
drill:      $dir/drill.yaml

  upheaval run ${dir@Q}/drill.yaml --kubeconfig ${dir@Q}/kubeconfig --out ${dir@Q}/out
  ${0@Q} stop ${dir@Q}
TEXT
}

signal() {
    local pid _
    alive "$2" || return 0
    read -r pid _ <"$2.pid"
    kill "-$1" "$pid"
}

is_frozen() {
    local pid _
    alive "$1" && read -r pid _ <"$1.pid" && grep -q '^State:[[:space:]]*T' "/proc/$pid/status"
}

leader() {
    local node metrics
    for node in "${masters[@]}"; do
        metrics=$(curl -fsm 2 --noproxy '*' "$(<"$dir/$node/etcd.url")/metrics") || continue
        [[ $metrics != *$'\netcd_server_is_leader 1'* ]] || echo "$node"
    done
}

power_cycle() {
    local name
    rm -f "$dir/$1/boot-id"
    if [[ $2 == graceful ]]; then
        for name in kube-apiserver etcd; do
            signal TERM "$dir/$1/$name"
            within 20 gone "$dir/$1/$name" || true
        done
    else
        for name in kube-apiserver etcd; do signal KILL "$dir/$1/$name"; done
    fi
    for name in kube-apiserver etcd; do end "$dir/$1/$name"; done
    sleep $seconds_off
    boot "$1"
    if ! rm "$dir/broken" 2>/dev/null; then
        start_member "$1"
        start_server "$1"
    fi
}

# In a session of its own, since a drill ends whatever its command leaves running.
request_reboot() {
    [[ $2 == graceful || $2 == force ]] || die "the mode is graceful or force, not '$2'"
    [[ -e $dir/$1/boot-id ]] || die "$1 is down already"
    end "$dir/$1/reboot"
    spawn "$dir/$1/reboot" setsid flock -o "$dir/$1/lock" \
        "$here/masters.sh" power-cycle "$dir" "$1" "$2"
    poll=0.02 within 10 test ! -e "$dir/$1/boot-id" || die "$1 did not go down: see $dir/$1/reboot.log"
}

# end_group PREFIX: for what was spawned with setsid, and would otherwise go on to start a server.
end_group() {
    local pid _
    if alive "$1"; then
        read -r pid _ <"$1.pid"
        kill -KILL -- "-$pid" 2>/dev/null || true
    fi
    end "$1"
}

stop_kubernetes() {
    local node name
    for name in kube-scheduler kube-controller-manager; do end "$dir/$name"; done
    for node in "${masters[@]}"; do
        for name in reboot swap; do end_group "$dir/$node/$name"; done
    done
    for name in kube-apiserver etcd; do
        for node in "${masters[@]}"; do end "$dir/$node/$name"; done
    done
}

restore() {
    local node flags
    [[ -e $dir/snapshot.db ]] || die "there is no snapshot: run $0 snapshot $dir"
    stop_kubernetes
    for node in "${masters[@]}"; do
        rm -rf "$dir/$node/etcd-data"
        mapfile -t flags < <(member_flags "$node")
        "$dir/bin/etcdctl" snapshot restore "$dir/snapshot.db" "${flags[@]}" >>"$dir/etcdctl.log" 2>&1
    done
    start_masters
    start_controllers
}

stop() {
    stop_kubernetes
    end "$dir/kubelets"
    end "$dir/balancer"
}

command=${1:-}
case $command in
start)
    dir='' crds='' upgrade=''
    for word in "${@:2}"; do
        case $word in
        --crds) crds=yes ;;
        --kubernetes-upgrade) upgrade=yes ;;
        -*) die "unknown option $word: see $0 --help" ;;
        *) dir=$(realpath -m "$word") ;;
        esac
    done
    dir=${dir:-$(mktemp -d -t upheaval-masters.XXXXXX)}
    start
    ;;
reboot | power-cycle | move | swap | freeze | thaw | is-frozen | leader | break | snapshot | restore | stop)
    dir=$(realpath -m "${2:?$command needs a folder}")
    [[ $command == stop || -e $dir/drill.yaml ]] || die "no masters were started in $dir"
    case $command in
    reboot | power-cycle | swap | freeze | thaw | is-frozen)
        [[ " ${masters[*]} " == *" ${3:-} "* ]] || die "name one of: ${masters[*]}"
        ;;&
    reboot) request_reboot "$3" "${4:-}" ;;
    power-cycle) power_cycle "$3" "$4" ;;
    move) move "${3:-}" ;;
    swap) swap "$3" "$4" ;;
    freeze) signal STOP "$dir/$3/etcd" ;;
    thaw) signal CONT "$dir/$3/etcd" ;;
    is-frozen) is_frozen "$dir/$3/etcd" ;;
    leader) leader ;;
    break) touch "$dir/broken" ;;
    snapshot)
        "$dir/bin/etcdctl" --endpoints "$(<"$dir/master-0/etcd.url")" snapshot save \
            "$dir/snapshot.db" >>"$dir/etcdctl.log" 2>&1
        ;;
    restore) restore ;;
    stop) stop ;;
    esac
    ;;
-h | --help) usage ;;
*)
    usage >&2
    exit 2
    ;;
esac
