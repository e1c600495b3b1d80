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
duration: 90s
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
    expect_no_pods_left
    expect_boots 0
}

resume_and_pass() {
    "$here/vm/control-plane.sh" start-apiserver "$lab/api"
    start_drill
    expect_exit 0
}

metric() { curl -fsm 30 "http://$(address_of "$1"):2379/metrics" | awk -v name="$2" '$1 == name { print $2 }'; }

scenario_freeze() {
    local node leader=''
    for node in "${nodes[@]}"; do
        [[ $(metric "$node" etcd_server_is_leader) != 1 ]] || leader=$node
    done
    fault_drill "kind: freeze, process: etcd, target: etcd-leader, duration: ${fault_seconds}s"
    start_fault
    expect "the members' pods named the leader that the metrics show" "$leader" "$victim"
    await_silence "http://$address:2379/version"
    kill_drill_and_api
    expect_expiry "http://$address:2379/version" 15
    resume_and_pass
    expect_confirmed 'seen stopped, and then running'
    expect_report "another member leads afterwards" \
        '.rounds[0].faults[0] | .leaderBefore == .node and (.leaderAfter | strings) != .node'
}

is_new_process() { [[ $(metric "$victim" process_start_time_seconds) != @(|"$1") ]]; }

scenario_kill() {
    local started
    fault_drill 'kind: kill, process: etcd, target: etcd-follower'
    start_fault
    started=$(metric "$victim" process_start_time_seconds)
    expect "$victim is a follower" 0 "$(metric "$victim" etcd_server_is_leader)"
    await_silence "http://$address:2379/version"
    kill_drill_and_api
    within 300 is_new_process "$started" || die "$victim has no new etcd"
    ok "a new etcd answers after $(($(now) - began)) s"
    resume_and_pass
    expect_confirmed 'was killed, and a new process runs'
}

scenario_isolate() {
    fault_drill "kind: isolate, target: etcd-follower, duration: ${fault_seconds}s"
    start_fault
    await_silence "http://$address:2380/version"
    kill_drill_and_api
    answers "http://$address:2379/version" || die "the member does not answer its clients either"
    expect_expiry "http://$address:2380/version" 15
    resume_and_pass
    expect_confirmed '^[1-9][0-9]* packets were counted as dropped, and the rules are gone'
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
    jq -n --arg script "$script; nsenter -t 1 -m -- /bin/systemctl daemon-reload" '
        {apiVersion: "v1", kind: "Pod", metadata: {name: "reload", namespace: "shop"}, spec: {
            nodeName: "node-3", restartPolicy: "Never", hostPID: true, hostNetwork: true,
            automountServiceAccountToken: false,
            containers: [{name: "reload", image: "lab.invalid/busybox:1",
                command: ["sh", "-c", $script], securityContext: {privileged: true}}]}}' |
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
