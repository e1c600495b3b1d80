#!/bin/sh
# The start of every script that acts on a node. A script makes its checks, calls `gate`, and then acts.
#
# A pod that is given no boot ID only looks: it makes the same checks, and ends at the gate.
set -u

# functions.sh sets this when the pod is told to stop.
stopping=

refuse() {
	echo "refused: $1" >/dev/termination-log
	exit 3
}

# Runs one of the host's own programs.
host() {
	nsenter -t 1 -m -- /usr/bin/env PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin "$@"
}

only_looks() { [ -z "${UPHEAVAL_BOOT_ID+set}" ]; }

check_boot_and_time() {
	[ "$(cat /proc/sys/kernel/random/boot_id || echo unreadable)" = "$UPHEAVAL_BOOT_ID" ] || refuse boot-id
	[ "$(date +%s)" -le "$UPHEAVAL_EXPIRES" ] || refuse expired
}

# Comes just before each act. It ends the script unless the boot ID is set and matches, and there is still time.
gate() {
	if only_looks; then
		printf looked >/dev/termination-log
		exit 0
	fi
	check_boot_and_time
	[ -z "$stopping" ] || refuse called-off
}

# Before any other refusal, because a kubelet may run this pod again after a boot.
only_looks || check_boot_and_time
# On a node that is itself a container, what follows could hit its host.
[ "$(readlink /proc/self/ns/pid)" = 'pid:[4026531836]' ] || refuse container
