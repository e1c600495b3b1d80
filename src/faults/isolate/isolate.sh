# shellcheck shell=sh
# Drops all packets to and from the other nodes of the control plane, and those of etcd's peer port, since
# etcd may have a network of its own. The rules are in a table of their own, and match only the elements
# of its sets, which the kernel removes even if nothing deletes the table.

need nft
table='inet upheaval'
! host nft list table "$table" >/dev/null 2>&1 || refuse table-exists

rules="add table $table; add counter $table dropped"
# add_set NAME TYPE ELEMENTS
add_set() {
	rules="$rules; add set $table $1 { type $2; flags timeout; timeout $((UPHEAVAL_SECONDS + 5))s; }"
	[ -z "$3" ] || rules="$rules; add element $table $1 { $3 }"
}
add_set peers4 ipv4_addr "$UPHEAVAL_PEERS_V4"
add_set peers6 ipv6_addr "$UPHEAVAL_PEERS_V6"
add_set ports inet_service 2380

# add_chain HOOK INTERFACE ADDRESS
add_chain() {
	rules="$rules; add chain $table $1 { type filter hook $1 priority -300; }"
	rules="$rules; add rule $table $1 $2 lo accept"
	for match in "ip $3 @peers4" "ip6 $3 @peers6" 'tcp dport @ports' 'tcp sport @ports'; do
		rules="$rules; add rule $table $1 $match counter name dropped drop"
	done
}
add_chain input iif saddr
add_chain output oif daddr
host nft --check "$rules" || refuse rules

seen='no packet was counted as dropped'
in_effect() {
	packets=$(host nft list counter "$table" dropped 2>/dev/null | sed -n 's/.*packets \([0-9]*\).*/\1/p')
	[ "${packets:-0}" -gt 0 ] && seen="$packets packets were counted as dropped"
}

hold "nft '$rules'" "nft delete table $table"

is_gone() { tables=$(host nft list tables) && ! echo "$tables" | grep -qx "table $table"; }

if recovers is_gone; then
	report over "$seen, and the rules are gone"
else
	report stuck "$seen, and the nftables table $table could not be deleted"
fi
