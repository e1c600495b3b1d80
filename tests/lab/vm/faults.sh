# shellcheck shell=bash disable=SC2154 # variables are from vm.sh
# Scenarios for the faults that act on a node. Each is watched from outside, at the guest's own ports.

fault_seconds=60

answers() { curl -kfsm "${patience:-5}" -o /dev/null "$1"; }
is_silent() { ! answers "$1"; }
now() { date +%s; }

# fault_drill FAULT: a drill of that fault alone, once.
fault_drill() {
    [[ -e $lab/etcd-inside ]] || die "this needs etcd in the guests: bring the lab up with UPHEAVAL_LAB_ETCD=inside"
    cat >"$work/drill.yaml" <<YAML
name: $(basename "$work")
seed: 1
duration: ${drill_seconds:-90}s
settle: 10s
faults:
  - {$1, delay: 0s, max: 1, startTimeout: 3m, recoveryTimeout: 10m, image: "lab.invalid/busybox:1"}
YAML
}

# recorded STEP: prints that entry of the fault, if the journal has it.
recorded() { jq -ce --arg step "$1" 'select(.step == $step)' "$work/out/journal.jsonl" 2>/dev/null; }

# Starts the drill, and sets `victim` and `address` to the node that it hits.
start_fault() {
    start_drill
    within 300 recorded requested >/dev/null || die "no fault was requested: see $work/stderr"
    victim=$(recorded requested | jq -r .node)
    address=$(address_of "$victim")
}

# await_silence URL: sets `began` to when it last answered.
await_silence() {
    local deadline=$(($(now) + 240))
    # Twice, since a busy guest can miss one request.
    until began=$(now) && is_silent "$1" && is_silent "$1"; do
        ((began < deadline)) || die "$1 never fell silent: see $work/stderr"
        sleep 1
    done
    ok "$1 has fallen silent"
}

kill_drill_and_api() {
    end "$lab/drill-process"
    "$here/vm/control-plane.sh" kill-apiserver "$lab/api"
    ok "upheaval is killed, and the API server is stopped"
}

# expect_expiry URL SLACK: it answers again `fault_seconds` after `began`, and up to SLACK seconds later.
expect_expiry() {
    local lasted
    patience=2 poll=1 within $((fault_seconds + 120)) answers "$1" || die "$1 stayed silent"
    lasted=$(($(now) - began))
    ((lasted >= fault_seconds - 10 && lasted <= fault_seconds + $2)) ||
        die "a fault of $fault_seconds s lasted $lasted s"
    ok "a fault of $fault_seconds s was over after $lasted s"
}

# expect_confirmed PROOF-PATTERN
expect_confirmed() {
    expect_report "the fault is confirmed, on $victim" \
        ".rounds[0].faults | length == 1 and .[0].outcome == \"confirmed\" and .[0].node == \"$victim\""
    expect_report "its proof says: $1" ".rounds[0].faults[0].proof | test(\"$1\")"
    expect_pods_made drill 1 1
    expect_no_pods_left
    expect_boots 0
}

resume_and_pass() {
    "$here/vm/control-plane.sh" start-apiserver "$lab/api"
    start_drill
    expect_exit 0
}

metric() { curl -fsm 30 "http://$(address_of "$1"):2379/metrics" | awk -v name="$2" '$1 == name { print $2 }'; }

# The proxy beside a member answers this itself, with 404.
decoy_answers() { curl -sm 20 -o /dev/null "http://$(address_of "$1"):9977/"; }

decoy_restarts() {
    kube -n kube-system get pods -l component=etcd \
        -o 'jsonpath={..containerStatuses[?(@.name=="etcd-metrics")].restartCount}'
}

# Sets `restarts` for `expect_decoys_untouched`.
await_decoys() {
    await_nodes decoy_answers
    restarts=$(decoy_restarts)
}

expect_decoy_to_answer() {
    decoy_answers "$victim" || die "the decoy on $victim is silent too"
    ok "the decoy on $victim still answers"
}

expect_decoys_untouched() { expect "no decoy was restarted" "$restarts" "$(decoy_restarts)"; }

scenario_freeze() {
    local node leader=''
    await_decoys
    for node in "${nodes[@]}"; do
        [[ $(metric "$node" etcd_server_is_leader) != 1 ]] || leader=$node
    done
    fault_drill "kind: freeze, process: etcd, target: etcd-leader, duration: ${fault_seconds}s"
    start_fault
    expect "the members' pods named the leader that the metrics show" "$leader" "$victim"
    await_silence "http://$address:2379/version"
    kill_drill_and_api
    expect_decoy_to_answer
    expect_expiry "http://$address:2379/version" 15
    resume_and_pass
    expect_confirmed 'seen stopped, and then running'
    expect_report "another member leads afterwards" \
        '.rounds[0].faults[0] | .leaderBefore == .node and (.leaderAfter | strings) != .node'
    expect_decoys_untouched
}

is_new_process() { [[ $(metric "$victim" process_start_time_seconds) != @(|"$1") ]]; }

scenario_kill() {
    local started
    await_decoys
    fault_drill 'kind: kill, process: etcd, target: etcd-follower'
    start_fault
    started=$(metric "$victim" process_start_time_seconds)
    expect "$victim is a follower" 0 "$(metric "$victim" etcd_server_is_leader)"
    await_silence "http://$address:2379/version"
    kill_drill_and_api
    expect_decoy_to_answer
    within 300 is_new_process "$started" || die "$victim has no new etcd"
    ok "a new etcd answers after $(($(now) - began)) s"
    resume_and_pass
    expect_confirmed 'was killed, and a new process runs'
    expect_decoys_untouched
}

# The pods share their PID namespace, so the main process is not PID 1 of it. The main process is a shell
# that waits for a web server: if that child were killed instead, the container would exit with 0.
scenario_kill_pod() {
    local spec
    spec="$(on_node node-1) + {shareProcessNamespace: true}"
    workload Deployment api '{replicas: 2}' "$spec"
    workload Deployment bystander '{replicas: 1}' "$spec"
    rolled_out deployment/api
    rolled_out deployment/bystander
    drill_seconds=30 fault_drill 'kind: kill, pods: {namespace: shop, selector: app=api}'
    victim='node-1'
    start_drill
    expect_exit 0
    expect_confirmed 'its main process .sh, PID [0-9]+. was killed'
    expect "one pod of api was restarted after exit code 137, and no other pod" \
        'api 0 null, api 1 137, bystander 0 null' "$(kube -n shop get pods -o json | jq -r '[.items[] |
            .metadata.labels.app as $app | .status.containerStatuses[0] |
            "\($app) \(.restartCount) \(.lastState.terminated.exitCode)"] | sort | join(", ")')"
    expect "no pod was replaced" 3 "$(writes system:kube-controller-manager create pods | wc -l)"
}

peers_of() { printf '%s\n' "${nodes[@]}" | grep -vx "$1"; }

# heard NODE SENDER: prints `vrrp` or `other` for each packet that the beacon on NODE got from SENDER.
heard() { kube -n shop logs "beacon-$1" | awk -v sender="$(address_of "$2")" '$1 == sender { print $2 }'; }

hears_its_peers() {
    local peer
    for peer in $(peers_of "$1"); do [[ $(heard "$1" "$peer") == *other* ]] || return; done
} 2>/dev/null

start_beacons() {
    local node peer addresses
    for node in "${nodes[@]}"; do
        addresses=()
        for peer in "$node" $(peers_of "$node"); do addresses+=("$(address_of "$peer")"); done
        privileged_pod "beacon-$node" "$node" nsenter -t 1 -m -- \
            /usr/bin/perl -e "$(<"$here/vm/beacon.pl")" "${addresses[@]}" | kube create -f - >/dev/null
    done
    await_nodes hears_its_peers
}

# expect_only_vrrp NODE SENDER: for most of the fault VRRP arrived alone, and then the other packets came back.
expect_only_vrrp() {
    local alone
    alone=$(heard "$1" "$2" | awk '
        $1 == "vrrp" { run++ }
        $1 == "other" { if (run > longest) longest = run; run = 0 }
        END { print longest + 0 }')
    ((alone >= fault_seconds * 2 / 3)) || die "from $2 to $1, only $alone VRRP packets in a row came alone"
    ok "from $2 to $1, $alone VRRP packets passed while the others were dropped"
}

scenario_isolate() {
    local peer
    start_beacons
    fault_drill "kind: isolate, target: etcd-follower, duration: ${fault_seconds}s"
    start_fault
    await_silence "http://$address:2380/version"
    kill_drill_and_api
    answers "http://$address:2379/version" || die "the member does not answer its clients either"
    expect_expiry "http://$address:2380/version" 15
    resume_and_pass
    expect_confirmed '^[1-9][0-9]* packets were counted as dropped, and the rules are gone'
    for peer in $(peers_of "$victim"); do
        expect_only_vrrp "$victim" "$peer"
        expect_only_vrrp "$peer" "$victim"
    done
}

scenario_stop_kubelet() {
    fault_drill "kind: stop-kubelet, duration: ${fault_seconds}s"
    start_fault
    await_silence "https://$address:10250/healthz"
    within 40 recorded leaseStoodStill >/dev/null || die "the lease was not seen to stand still"
    kill_drill_and_api
    # An emulated kubelet is slow to listen.
    expect_expiry "https://$address:10250/healthz" 45
    resume_and_pass
    expect_confirmed 'lease stood still'
}

# systemd writes a transient unit to a file, and reads it back on a reload, as a node's upgrade may cause.
scenario_reload() {
    local script='until ls -d /proc/1/root/run/upheaval-*; do sleep 2; done; sleep 15'
    # Made first, since the API server stumbles over a member that hangs.
    privileged_pod reload node-3 sh -c "$script; nsenter -t 1 -m -- /bin/systemctl daemon-reload" |
        kube create -f - >/dev/null
    fault_drill "kind: freeze, process: etcd, target: {selector: kubernetes.io/hostname=node-3}, duration: ${fault_seconds}s"
    start_fault
    await_silence "http://$address:2379/version"
    expect_expiry "http://$address:2379/version" 15
    expect_exit 0
    expect_confirmed 'seen stopped, and then running'
    expect_report "systemd was reloaded while the fault held" "$(kube -n shop get pod reload -o json | jq -c '
        .status.containerStatuses[0].state.terminated | [.exitCode, .finishedAt]') as [\$code, \$at] |
        .rounds[0].faults[0] | \$code == 0 and .from < \$at and \$at < .to"
}

scenario_early_end() {
    fault_drill 'kind: freeze, process: etcd, target: etcd-follower, duration: 20m'
    start_fault
    await_silence "http://$address:2379/version"
    # The API server takes most of a minute to give up on a member that hangs.
    within 90 "$lab/upheaval" pause --kubeconfig "$lab/api/kubeconfig" >&2 || die "the drill could not be paused"
    within 90 answers "http://$address:2379/version" || die "the pause did not end the freeze"
    ok "a freeze of 20 minutes was over after $(($(now) - began)) s"
    expect_exit 0
    expect_confirmed 'seen stopped, and then running'
}
