# shellcheck shell=bash disable=SC2154 # variables are from vm.sh
# The scenario that runs the node scripts on node-2 without the program. None of them may act.

# node_script KIND: prints the script, put together as the program does it.
node_script() {
    local files
    case $1 in
    reboot) files=(reboot/reboot.sh) ;;
    freeze | kill) files=(node_script/{functions,process}.sh "$1/$1.sh") ;;
    kill-pod) files=(node_script/functions.sh kill/kill_pod.sh) ;;
    isolate) files=(node_script/functions.sh isolate/{rules,isolate}.sh) ;;
    stop-kubelet) files=(node_script/functions.sh stop_kubelet/stop_kubelet.sh) ;;
    esac
    (cd "$repo/src/faults" && cat guards.sh "${files[@]}")
}

# start_script NAME KIND VARIABLE=VALUE...: the variables are named without `UPHEAVAL_`. By default the
# script has no boot ID and has expired, and its fault would outlast the scenario.
start_script() {
    local variables=("UNIT=upheaval-$1" EXPIRES=0 MODE= SECONDS=3600 RECOVERY=60 "${@:3}")
    privileged_pod "$1" node-2 sh -c "$(node_script "$2")" |
        jq --argjson hostPID "${host_pid:-true}" '.spec.hostPID = $hostPID | .spec.containers[0].env = (
            $ARGS.positional | map(capture("(?<name>[^=]+)=(?<value>.*)") | .name |= "UPHEAVAL_" + .) |
            [INDEX(.name)[]])' --args "${variables[@]}" | kube create -f - >/dev/null
}

# expect_ending NAME 'CODE MESSAGE'
expect_ending() {
    within 600 pod_ended "$1" || die "the pod $1 did not end"
    expect "$1 ends with $2" "$2" "$(kube -n shop get pod "$1" -o json |
        jq -r '.status.containerStatuses[0].state.terminated | "\(.exitCode) \(.message)"')"
}

# A process for the scripts to find. It is the host's `sleep`, under the scheduler's name.
start_stand_in() {
    privileged_pod stand-in node-2 nsenter -t 1 -m -- /bin/sh -c \
        'ln -sf /bin/sleep /run/kube-scheduler && exec /run/kube-scheduler 3600' | kube create -f - >/dev/null
    kube -n shop wait --for condition=Ready pod/stand-in --timeout 10m >/dev/null
}

# Prints what any of the faults would change, short of a reboot.
node_state() {
    # shellcheck disable=SC2016 # the guest's shell expands it
    kube -n shop exec stand-in -- nsenter -t 1 -m -- /bin/sh -ec '
        PATH=/usr/sbin:/usr/bin
        grep -E "^(State|Pid):" "/proc/$(busybox pidof kube-scheduler)/status"
        systemctl show --property MainPID kubelet.service
        systemctl list-units --all --no-legend "upheaval-*"
        nft list tables inet' | xargs
}

expect_reboots_to_refuse() {
    local mode reason later=$(($(now) + 3600))
    for mode in force graceful; do
        start_script "boot-id-$mode" reboot "MODE=$mode" "EXPIRES=$later" BOOT_ID=00000000-0000-4000-8000-000000000000
        start_script "expired-$mode" reboot "MODE=$mode" "EXPIRES=$(($(now) - 60))" "BOOT_ID=$boot"
        host_pid=false start_script "container-$mode" reboot "MODE=$mode" "EXPIRES=$later" "BOOT_ID=$boot"
        for reason in boot-id expired container; do expect_ending "$reason-$mode" "3 refused: $reason"; done
    done
}

# The looks run at the same time, as a drill's do.
expect_looks() {
    local name container
    container=$(kube -n shop get pod stand-in -o 'jsonpath={.status.containerStatuses[0].containerID}')
    for name in force graceful; do start_script "look-$name" reboot "MODE=$name"; done
    for name in freeze kill; do start_script "look-$name" "$name" MODE=kube-scheduler; done
    start_script look-kill-pod kill-pod MODE=pod "CONTAINER_ID=${container#*://}"
    start_script look-isolate isolate "PEERS_V4=$(address_of node-1), $(address_of node-3)" PEERS_V6=
    start_script look-stop-kubelet stop-kubelet
    for name in force graceful freeze kill kill-pod isolate stop-kubelet; do
        expect_ending "look-$name" '0 looked'
    done

    start_script look-no-process freeze MODE=kube-apiserver
    start_script look-no-container kill-pod MODE=pod "CONTAINER_ID=$(printf '%064d' 0)"
    host_pid=false start_script look-container reboot MODE=force
    for name in no-process no-container container; do expect_ending "look-$name" "3 refused: $name"; done
}

scenario_script() {
    local boot before after
    boot=$(boot_ids node-2 | tail -n 1)
    start_stand_in
    before=$(node_state)
    expect_reboots_to_refuse
    expect_looks
    # Time for a reboot that had begun to reach the console.
    sleep 20
    after=$(node_state)
    expect "the stand-in, the kubelet, the units and the nftables tables are as before" "$before" "$after"
    expect "node-2 began no shutdown" 0 \
        "$(console_of node-2 "$boot" | grep -acE 'sysrq: Resetting|Stopping kubelet' || true)"
    expect_boots 0
}
