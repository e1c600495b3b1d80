#!/usr/bin/env bash
# Loads the rules of `isolate` on a make-believe master, and prints what becomes of each kind of packet,
# before and after. Everything happens in network namespaces that end with this script, and nothing of
# the fault runs but rules.sh. It needs nft, ip and socat.
set -euo pipefail
shopt -s inherit_errexit
PATH=$PATH:/usr/sbin:/sbin

if [[ ${1:-} != --inside ]]; then
    exec unshare --map-root-user --net --mount "$0" --inside
fi
[[ $(ip -o link show up) == '' ]] || { echo 'this is no new network namespace' >&2 && exit 1; }
mount -t tmpfs none /run

on() { ip netns exec "$@"; }

# address HOST DEVICE NETWORK NUMBER
address() {
    on "$1" ip address add "10.$3.0.$4/24" dev "$2"
    on "$1" ip address add "fd00:$3::$4/64" dev "$2" nodad
    on "$1" ip link set dev "$2" up
}

# route HOST NETWORK GATEWAY_NETWORK GATEWAY_NUMBER
route() {
    on "$1" ip route add "10.$2.0.0/24" via "10.$3.0.$4"
    on "$1" ip route add "fd00:$2::/64" via "fd00:$3::$4"
}

# Network 9 joins the nodes. Network 1 has the master's pod, and network 2 its peer's.
ip link add name lan up type bridge
for host in master peer worker pod; do
    ip netns add "$host"
    on "$host" sh -c 'echo 0 >/proc/sys/net/ipv6/conf/default/accept_dad'
    on "$host" ip link set dev lo up
    # A packet that gets this far has passed the rules. Replies and neighbour discovery do not count.
    on "$host" nft 'add table inet seen; add counter inet seen arrived
        add chain inet seen input { type filter hook input priority 0; }
        add rule inet seen input meta l4proto { udp, 112, 51 } counter name arrived drop
        add rule inet seen input tcp flags syn counter name arrived drop'
done
number=0
for host in master peer worker; do
    ip link add name "to-$host" up master lan type veth peer name eth0 netns "$host"
    address "$host" eth0 9 $((++number))
    on "$host" ip route add 224.0.0.0/4 dev eth0
done
on master ip link add name to-pod type veth peer name eth0 netns pod
address master to-pod 1 1
address pod eth0 1 2
address peer lo 2 2
on master sh -c 'echo 1 | tee /proc/sys/net/ipv4/ip_forward >/proc/sys/net/ipv6/conf/all/forwarding'
on master ip address add 224.0.0.18/32 dev eth0 autojoin
route pod 9 1 1
route pod 2 1 1
route master 2 9 2
route peer 1 9 1
route worker 1 9 1

# packets HOST TABLE COUNTER
packets() {
    { on "$1" nft list counter inet "$2" "$3" 2>/dev/null || echo 'packets 0'; } |
        sed -n 's/.*packets \([0-9]*\).*/\1/p'
}

# send WHAT FROM TO SOCAT_ADDRESS: its first byte is 112, which in an authentication header means VRRP.
send() {
    local arrived dropped
    arrived=$(packets "$3" seen arrived)
    dropped=$(packets master upheaval dropped)
    # A dropped packet is an error to its sender.
    printf 'p%031d' 0 | on "$2" socat -u - "$4" 2>/dev/null || true
    for _ in {1..100}; do
        if (($(packets "$3" seen arrived) > arrived)); then
            echo "$stage: $1 passes" && return
        elif (($(packets master upheaval dropped) > dropped)); then
            echo "$stage: $1 is dropped" && return
        fi
        sleep 0.05
    done
    echo "$stage: $1 is lost"
}

send_all() {
    send 'master to peer' master peer UDP-SENDTO:10.9.0.2:9
    send 'peer to master' peer master UDP-SENDTO:10.9.0.1:9
    send 'pod to peer' pod peer UDP-SENDTO:10.9.0.2:9
    send 'peer to pod' peer pod UDP-SENDTO:10.1.0.2:9
    send "pod to the peer's pod" pod peer UDP-SENDTO:10.2.0.2:9
    send "etcd's port to a worker" master worker TCP:10.9.0.3:2380,connect-timeout=0.05
    send 'master to worker' master worker UDP-SENDTO:10.9.0.3:9
    send 'pod to worker' pod worker UDP-SENDTO:10.9.0.3:9
    send 'pod to its own node' pod master UDP-SENDTO:10.9.0.1:9
    send 'VRRP from peer by multicast' peer master IP4-SENDTO:224.0.0.18:112
    send 'VRRP from peer' peer master IP4-SENDTO:10.9.0.1:112
    send 'VRRP to peer' master peer IP4-SENDTO:10.9.0.2:112
    send 'VRRP with authentication' peer master IP4-SENDTO:10.9.0.1:51
    # The nodes must find each other again, as they would within a fault of a minute.
    on peer ip -6 neighbour flush dev eth0
    send 'VRRP from peer by IPv6' peer master 'IP6-SENDTO:[fd00:9::1]:112'
    send 'pod to peer by IPv6' pod peer 'UDP6-SENDTO:[fd00:9::2]:9'
}

stage=before
send_all
export UPHEAVAL_SECONDS=300 UPHEAVAL_PEERS_V4=10.9.0.2 UPHEAVAL_PEERS_V6=fd00:9::2
# shellcheck source-path=SCRIPTDIR source=../../src/faults/isolate/rules.sh
. "$(dirname "$0")/../../src/faults/isolate/rules.sh"
on master nft "$rules"
stage=after
send_all
