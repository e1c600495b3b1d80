#!/bin/sh
# The start of every script that acts on a node. Nothing after it runs unless all of the checks pass.
set -u

refuse() {
	echo "refused: $1" >/dev/termination-log
	exit 3
}

# Runs one of the host's own programs.
host() {
	nsenter -t 1 -m -- /usr/bin/env PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin "$@"
}

# First, because a kubelet may run this pod again after a boot.
[ "$(cat /proc/sys/kernel/random/boot_id)" = "$UPHEAVAL_BOOT_ID" ] || refuse boot-id
[ "$(date +%s)" -le "$UPHEAVAL_EXPIRES" ] || refuse expired
# On a node that is itself a container, what follows could hit its host.
[ "$(readlink /proc/self/ns/pid)" = 'pid:[4026531836]' ] || refuse container
