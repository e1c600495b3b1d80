# shellcheck shell=bash disable=SC2154 # variables are from vm.sh
# Scenarios in which the program runs beside the cluster.

on_node() { echo "{nodeSelector: {\"kubernetes.io/hostname\": \"$1\"}}"; }

scenario_drill() {
    local node
    workload DaemonSet edge '{minReadySeconds: 30}' '{hostNetwork: true}'
    slow_deployment 2 30 "$(on_node node-1)"
    rolled_out daemonset/edge
    {
        drill_header reboots-and-rollback
        cat <<YAML
    - {kind: DaemonSet, namespace: shop, name: edge, images: {app: "lab.invalid/app:2"}, stage: 2}
rollback: {at: 50%}
reboots: {mode: mixed, delay: 1s..5s, cooldown: 5s..10s, max: 2, startTimeout: 5m, image: "lab.invalid/busybox:1"}
# Only the first node that this seed reboots: ten requests a second keep an emulated guest busy.
probes: [{name: node-2, url: "http://$(address_of node-2):8080/version"}]
YAML
    } >"$work/drill.yaml"
    start_drill
    expect_exit 0

    expect_report "the verdict is a real pass" '.verdict == "pass" and .simulated == false'
    expect_report "both modes are confirmed" \
        '[.rounds[0].reboots[] | select(.outcome == "confirmed").mode] | sort == ["force", "graceful"]'
    expect_consoles_to_match_report
    expect_report "the rollback went out half-way" \
        '.rounds[0].rollback | .actualPercent >= 50 and .peakPercent < 100'
    # The DaemonSet goes second, so that the reboot, and not a pod's replacement, begins this outage.
    expect_report "the HTTP probe saw its node go away, and names the cause" \
        'any(.rounds[0].outages[]; .probe == "node-2" and .seconds > 10 and .cause == "our reboot of node-2")'
    expect "each workload was patched twice" "api api edge edge" "$(
        { writes drill patch deployments && writes drill patch daemonsets; } |
            jq -r 'select(.requestObject | tostring | contains("\"template\"")).objectRef.name' | xargs
    )"
    expect "every pod is back on the first image" lab.invalid/app:1 "$(pod_images)"
    for node in "${nodes[@]}"; do
        expect "$node serves the first version" 1 "$(curl -fsm 20 "http://$(address_of "$node"):8080/version")"
    done
    expect_pods_made drill 2 2
    expect_no_pods_left
}

scenario_guard() {
    slow_deployment 5 25 "$(on_node node-1)"
    {
        drill_header guard
        # The delay lets the silence show. Before that, nothing in the cluster knows of it.
        echo 'reboots: {mode: force, delay: 45s..45s, image: "lab.invalid/busybox:1"}'
    } >"$work/drill.yaml"
    start_drill
    within 300 upgrade_requested || die "the drill did not start: see $work/stderr"
    power_off node-3
    rolled_out deployment/api
    expect_boots 0
    # No reboot is due once the upgrade is complete, and the drill needs its masters to settle.
    power_on node-3
    expect_exit 4

    expect_report "the guard held for the missing master" 'any(.rounds[0].holds[]; .reason == "master-down")'
    expect_report "the report has no reboot" '.verdict == "inconclusive" and .rounds[0].reboots == []'
    expect_pods_made drill 1 0
}

scenario_dead_node() {
    slow_deployment 3 20 "$(on_node node-1)"
    {
        drill_header dead-node 1m
        cat <<YAML
reboots:
  mode: force
  delay: 1s..1s
  startTimeout: 100s
  recoveryTimeout: 2m
  selector: kubernetes.io/hostname=node-3
  image: lab.invalid/busybox:1
YAML
    } >"$work/drill.yaml"
    stay_down node-3
    start_drill
    expect_exit 1

    expect "node-3 was reset" force "$(ending_of node-3 "$(boot_ids node-3 | tail -n 1)")"
    gone "$lab/node-3/qemu" || die "node-3 is still on"
    expect_report "the report blames node-3" \
        '.verdict == "fail" and [.rounds[].reboots[] | [.node, .outcome]] == [["node-3", "not-recovered"]]'
    expect_pods_made drill 1 1
    expect_boots 0
}
