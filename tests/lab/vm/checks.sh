# shellcheck shell=bash disable=SC2154 # variables are from vm.sh
# What the scenarios share: a clean start, workloads, and assertions on evidence from outside the program.

ok() { say "ok: $*"; }

# expect CLAIM WANTED GOT
expect() {
    [[ $3 == "$2" ]] || die "not true that $1: wanted '$2', got '$3'"
    ok "$1"
}

# expect_report CLAIM JQ-CONDITION
expect_report() { expect "$1" true "$(jq "$2" "$work/out/report.json")"; }

# Each scenario starts from three healthy nodes and nothing else, whatever came before it.
begin_scenario() {
    local node
    work=$lab/$1
    rm -rf "$work" && mkdir "$work"
    end "$lab/drill-process"
    trap 'end "$lab/drill-process"' EXIT
    for node in "${nodes[@]}"; do alive "$lab/$node/qemu" || power_on "$node"; done
    alive "$lab/api/kube-apiserver" || "$here/vm/control-plane.sh" start-apiserver "$lab/api"
    await_nodes node_healthy
    kube delete namespace shop upheaval --ignore-not-found --timeout 10m >/dev/null
    kube create namespace shop >/dev/null
    audit_start=$(wc -l <"$lab/api/audit.log")
    boots_before=$(boots)
}

boots() { cat "$lab"/node-*/console.log | grep -ac 'lab: boot ID'; }

expect_boots() { expect "the consoles show $1 new boot(s)" "$1" $(($(boots) - boots_before)); }

# writes USER VERB RESOURCE: prints those of this scenario that took effect, from the audit log.
writes() {
    tail -n "+$((audit_start + 1))" "$lab/api/audit.log" |
        jq -c --arg user "$1" --arg verb "$2" --arg resource "$3" '
            select(.user.username == $user and .verb == $verb and .objectRef.resource == $resource
                and .responseStatus.code < 300 and (.requestURI | contains("dryRun") | not))'
}

# expect_pods_made USER LOOKS FAULTS: how many pods that user made to look, and how many to act.
expect_pods_made() {
    expect "$2 pod(s) were made to look, and $3 to act" "$2 $3" "$(writes "$1" create pods | jq -rs '
        map(select(.requestObject.metadata.labels["upheaval.dev/look"])) as $looks |
        "\($looks | length) \(length - ($looks | length))"')"
}

# privileged_pod NAME NODE COMMAND...: prints a pod that runs it once, among the node's own processes.
privileged_pod() {
    local word
    for word in "${@:3}"; do jq -n --arg word "$word" '$word'; done | jq -s --arg name "$1" --arg nodeName "$2" '
        {apiVersion: "v1", kind: "Pod", metadata: {$name, namespace: "shop"}, spec: {
            $nodeName, restartPolicy: "Never", hostPID: true, hostNetwork: true,
            automountServiceAccountToken: false,
            containers: [{name: "main", image: "lab.invalid/busybox:1",
                command: ., securityContext: {privileged: true}}]}}'
}

pod_ended() { [[ $(kube -n shop get pod "$1" -o 'jsonpath={.status.phase}') =~ Succeeded|Failed ]]; }

# workload KIND NAME SPEC POD-SPEC: makes it from app:1, with these JSON fields added.
workload() {
    jq -n --arg kind "$1" --arg name "$2" "{apiVersion: \"apps/v1\", \$kind,
        metadata: {\$name, namespace: \"shop\"},
        spec: ($3 + {selector: {matchLabels: {app: \$name}}, template: {
            metadata: {labels: {app: \$name}},
            spec: ($4 + {automountServiceAccountToken: false,
                containers: [{name: \"app\", image: \"lab.invalid/app:1\"}]})}})}" |
        kube create -f - >/dev/null
}

# slow_deployment REPLICAS SECONDS [POD-SPEC]: `api`, which rolls one pod in each SECONDS.
slow_deployment() {
    workload Deployment api "{replicas: $1, minReadySeconds: $2, progressDeadlineSeconds: 1800,
        strategy: {rollingUpdate: {maxSurge: 0, maxUnavailable: 1}}}" "${3:-{\}}"
    rolled_out deployment/api
}

rolled_out() { kube -n shop rollout status "$1" --timeout 20m >/dev/null; }

upgrade_requested() {
    [[ $(kube -n shop get deployment api -o 'jsonpath={..image}') == lab.invalid/app:2 ]]
}

pod_images() { kube -n shop get pods -o json | jq -r '[.items[].spec.containers[].image] | unique | join(" ")'; }

# The start of a drill that upgrades `api`. What follows may add workloads.
drill_header() {
    cat <<YAML
apiVersion: upheaval/v1
kind: Drill
name: $1
seed: 1
upgrade:
  timeout: 30m
  settle: 15s
  settleTimeout: ${2:-15m}
  workloads:
    - {kind: Deployment, namespace: shop, name: api, images: {app: "lab.invalid/app:2"}, stage: 1}
YAML
}

start_drill() {
    "$lab/upheaval" run "$work/drill.yaml" --yes --out "$work/out" --kubeconfig "$lab/api/kubeconfig" \
        </dev/null >"$work/stdout" 2>"$work/stderr" &
    drill_pid=$!
    echo "$drill_pid $(started_at "$drill_pid")" >"$lab/drill-process.pid"
}

# expect_exit CODE
expect_exit() {
    local code=0
    within 3600 gone "$lab/drill-process" || die "the drill did not end within an hour"
    wait "$drill_pid" || code=$?
    cat "$work/stdout" >&2
    expect "the drill exits $1" "$1" "$code"
}

# console_of NODE BOOT-ID: what the guest printed from that boot's ID to the next one's.
console_of() { sed -n "/lab: boot ID $2/,/lab: boot ID/p" "$lab/$1/console.log"; }

# ending_of NODE BOOT-ID: prints graceful or force, by what the guest did before it restarted.
ending_of() {
    local text
    text=$(console_of "$1" "$2")
    if [[ $text == *'systemd-shutdown'* && $text == *'reboot: Restarting system'* ]]; then
        [[ $text == *'sysrq: Resetting'* || $text != *'logind'*'System is rebooting'* ]] || echo graceful
    elif [[ $text == *'sysrq: Resetting'* && $text != *'Stopping kubelet'* ]]; then
        echo force
    fi
}

expect_consoles_to_match_report() {
    local reboots node mode before after
    reboots=$(jq -r '.rounds[].reboots[] | select(.outcome == "confirmed") |
        "\(.node) \(.mode) \(.bootIdBefore) \(.bootIdAfter)"' "$work/out/report.json")
    [[ -n $reboots ]] || die "the report has no confirmed reboot"
    while read -r node mode before after; do
        expect "$node's console shows the reported boot IDs, one after the other" "$before $after" \
            "$(boot_ids "$node" | grep -A1 -x "$before" | xargs)"
        expect "$node's console shows a $mode reboot" "$mode" "$(ending_of "$node" "$before")"
    done <<<"$reboots"
    expect_boots "$(wc -l <<<"$reboots")"
}

expect_no_pods_left() {
    expect "no fault's pod is left" '' "$(kube -n upheaval get pods -o json |
        jq -r '.items[] | select(.spec.hostPID and (.metadata.deletionTimestamp | not)) | .metadata.name')"
}
