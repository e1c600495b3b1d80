# shellcheck shell=sh disable=SC2154 # `table` and `rules` are from rules.sh
# Cuts the node off from the other nodes of the control plane. It follows rules.sh.

need nft
! host nft list table "$table" >/dev/null 2>&1 || refuse table-exists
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
