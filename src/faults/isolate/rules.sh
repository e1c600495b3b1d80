# shellcheck shell=sh
# Puts the nftables rules of `isolate` in $rules, and changes nothing.
#
# They drop all packets to and from the other nodes of the control plane, and those of etcd's peer port,
# since etcd may have a network of its own. They are in a table of their own, and match only the elements
# of its sets, which the kernel removes even if nothing deletes the table.

table='inet upheaval'
rules="add table $table; add counter $table dropped"

# add_set NAME TYPE ELEMENTS
add_set() {
	rules="$rules; add set $table $1 { type $2; flags timeout; timeout $((UPHEAVAL_SECONDS + 5))s; }"
	[ -z "$3" ] || rules="$rules; add element $table $1 { $3 }"
}
add_set peers4 ipv4_addr "$UPHEAVAL_PEERS_V4"
add_set peers6 ipv6_addr "$UPHEAVAL_PEERS_V6"
add_set ports inet_service 2380

add_rule() { rules="$rules; add rule $table $chain $1"; }
add_drop() { add_rule "$1 counter name dropped drop"; }

# add_chain HOOK INTERFACE ADDRESS...
add_chain() {
	chain=$1
	rules="$rules; add chain $table $chain { type filter hook $chain priority -300; }"
	add_rule "$2 lo accept"
	# VRRP, plain or under an authentication header. Without it, keepalived on both sides of the cut would
	# claim the API's address.
	add_rule 'meta l4proto 112 accept'
	add_rule 'meta l4proto 51 @th,0,8 112 accept'
	# IPv6's counterpart of ARP. VRRP by unicast stops once a node has forgotten its neighbour.
	add_rule 'icmpv6 type { nd-neighbor-solicit, nd-neighbor-advert } accept'
	shift 2
	for address; do
		# A pod on another master has an address of its own, and that master as its next hop.
		[ "$address" = nexthop ] && route=rt || route=
		add_drop "$route ip $address @peers4"
		add_drop "$route ip6 $address @peers6"
	done
	add_drop 'tcp dport @ports'
	add_drop 'tcp sport @ports'
}
add_chain input iif saddr
add_chain output oif daddr nexthop
# The traffic of the node's pods.
add_chain forward oif saddr daddr nexthop
