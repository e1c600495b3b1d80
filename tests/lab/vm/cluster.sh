# shellcheck shell=bash disable=SC2154 # variables are from vm.sh
# The guests, their network and the control plane.
#
# The network namespace holds only `lo`. Each guest has QEMU's user networking, and its address is
# also one of lo's, with ports forwarded: so one address serves the host and the other guests. The
# API server listens on the `kubernetes` Service's address, so pods reach it without kube-proxy.
#
# User networking carries only TCP, UDP and ICMP. So a second link, eth1, joins the guests directly, by
# multicast on `lo`. It is down until a scenario needs it.

nodes=(node-1 node-2 node-3)
api=10.96.0.1

address_of() { echo "10.0.${1#node-}.15"; }

inside() { ip netns exec "$netns" "$@"; }

kube() {
    inside "$lab/api/bin/kubectl" --kubeconfig "$lab/api/admin.kubeconfig" \
        --cache-dir "$lab/api/kubectl" "$@"
}

# Under some hypervisors /dev/kvm opens and then runs nothing, so a kernel has to speak.
accelerator() {
    timeout 5 qemu-system-x86_64 -accel kvm -cpu host -nodefaults -display none -no-reboot -m 256 \
        -kernel "$guest/vmlinuz" -append 'console=ttyS0 panic=-1' -serial "file:$lab/kvm-test.log" \
        </dev/null >/dev/null 2>&1 || true
    if grep -qs 'Kernel panic.*root fs' "$lab/kvm-test.log"; then echo kvm; else echo tcg; fi
}

make_node() {
    local node=$1 files=$lab/$1/files address
    address=$(address_of "$node")
    mkdir -p "$files/manifests"
    cp -rl "$lab/images" "$files/"
    echo "ADDRESS=$address" >"$files/node.env"
    [[ ! -e $lab/etcd-inside ]] ||
        sed "s/@NODE@/$node/; s/@ADDRESS@/$address/" "$here/vm/etcd.yaml" >"$files/manifests/etcd.yaml"
    add_user "$lab/api" "https://$api:443" "system:node:$node" system:nodes "$files/kubeconfig"
    mke2fs -q -t ext4 -d "$files" "$lab/$node/files.img" 512M >/dev/null
    rm -rf "$files"
    cp --sparse=always "$guest/root.img" "$lab/$node/"
}

# The disks are NVMe, which the kernel has built in, so that no initrd is needed. The third is
# shared: the host writes an image archive to it while the guests run.
power_on() {
    local node=$1 address port network cpu=(-accel tcg -cpu "qemu64,+rdrand")
    address=$(address_of "$node")
    network=user,model=virtio-net-pci,ipv6=off,net=${address%.*}.0/24
    for port in 2379 2380 8080 9977 10250; do network+=,hostfwd=tcp:$address:$port-$address:$port; done
    [[ $(<"$lab/accelerator") == tcg ]] || cpu=(-accel kvm -cpu host)
    spawn "$lab/$node/qemu" ip netns exec "$netns" qemu-system-x86_64 "${cpu[@]}" -m 1536 \
        -nodefaults -display none -nic "$network" \
        -nic "socket,model=virtio-net-pci,mac=52:54:00:00:01:0${node#node-},mcast=239.0.0.1:4000,localaddr=127.0.0.1" \
        -kernel "$lab/vmlinuz" \
        -append "root=/dev/nvme0n1 rootwait rw console=ttyS0 systemd.hostname=$node systemd.log_color=0 \
            mitigations=off no_timer_check tsc=reliable highres=off init_on_alloc=0 cryptomgr.notests" \
        -drive "file=$lab/$node/root.img,format=raw,if=none,id=root,cache=unsafe" \
        -drive "file=$lab/$node/files.img,format=raw,if=none,id=files,cache=unsafe" \
        -drive "file=$lab/parcel.img,format=raw,if=none,id=parcel,file.locking=off" \
        -device nvme,serial=lab -device nvme-ns,drive=root -device nvme-ns,drive=files \
        -device nvme-ns,drive=parcel \
        -chardev "file,id=console,path=$lab/$node/console.log,append=on" -serial chardev:console \
        -qmp "unix:$lab/$node/qmp,server=on,wait=off"
}

power_off() { end "$lab/$1/qemu"; }

# stay_down NODE: the machine's next reboot switches it off.
stay_down() {
    local replies
    replies=$(socat -t 5 - "UNIX-CONNECT:$lab/$1/qmp" <<<'{"execute": "qmp_capabilities"}
        {"execute": "set-action", "arguments": {"reboot": "shutdown"}}')
    [[ $(grep -c '"return"' <<<"$replies") == 2 ]] || die "QEMU said: $replies"
}

# boot_ids NODE: the ID of each boot, as the guest printed it.
boot_ids() { grep -aoP 'lab: boot ID \K[0-9a-f-]{36}' "$lab/$1/console.log"; }

etcd_answers() { inside curl -fsm 5 "http://$(address_of "$1"):2379/health" | grep -q true; }

# The Node is Ready on the boot that the console shows, and its etcd member, if any, has caught up.
node_healthy() {
    local ready='{.status.conditions[?(@.type=="Ready")].status}'
    [[ $(kube get node "$1" -o "jsonpath=$ready {.status.nodeInfo.bootID}") == \
        "True $(boot_ids "$1" | tail -n 1)" ]] || return
    [[ -e $lab/etcd-inside ]] || return 0
    etcd_answers "$1" && [[ $(kube -n kube-system get pod "etcd-$1" -o "jsonpath=$ready") == True ]]
} 2>/dev/null

# await_nodes CHECK
await_nodes() {
    local node
    for node in "${nodes[@]}"; do
        within 900 "$1" "$node" || die "$node never passed $1: see $lab/$node/console.log"
    done
}

require_down() {
    [[ ! -e /run/netns/$netns ]] || die "the lab is already up: run $0 down"
}

up() {
    local node members='' etcd=()
    [[ ! -e $lab/made-by-vm.sh ]] || rm -rf "$lab"
    mkdir -p "$lab"
    [[ -z $(ls -A "$lab") ]] || die "$lab holds other files: set UPHEAVAL_LAB_DIR to a new folder"
    touch "$lab/made-by-vm.sh"
    cp "$guest/vmlinuz" "$lab/"
    truncate -s 512M "$lab/parcel.img"
    ln -s "$tools" "$lab/tools"
    accelerator >"$lab/accelerator"
    [[ ${UPHEAVAL_LAB_ETCD:-} != inside ]] || touch "$lab/etcd-inside"
    build_images

    ip netns add "$netns"
    inside ip link set lo up
    inside ip address add "$api/32" dev lo
    mkdir "$lab/api"
    make_pki "$lab/api" "$api"
    say "booting ${nodes[*]} with $(<"$lab/accelerator")"
    for node in "${nodes[@]}"; do
        # The source must differ from the destination, or the guest drops the packet as its own.
        inside ip route add local "$(address_of "$node")" dev lo src "$api"
        members+=,http://$(address_of "$node"):2379
        make_node "$node"
        power_on "$node"
    done
    if [[ -e $lab/etcd-inside ]]; then
        await_nodes etcd_answers
        etcd=("${members#,}")
    fi

    say "starting the control plane"
    inside "$here/vm/control-plane.sh" start "$lab/api" "$api:443" "${etcd[@]}"
    await_nodes node_healthy
    kube label nodes --all node-role.kubernetes.io/control-plane= >/dev/null
    say "up after $SECONDS s"
}

down() {
    local node
    end "$lab/drill-process"
    "$here/vm/control-plane.sh" stop "$lab/api"
    for node in "${nodes[@]}"; do
        power_off "$node"
        rm -f "$lab/$node"/{root,files}.img
    done
    [[ ! -e /run/netns/$netns ]] || ip netns delete "$netns"
}
