#!/bin/sh
# Reboots the machine that it runs on, at once, unless any of the checks fails.
set -u

refuse() {
	echo "refused: $1" >/dev/termination-log
	exit 3
}

# First, because a kubelet may run this pod again after the boot.
[ "$(cat /proc/sys/kernel/random/boot_id)" = "$UPHEAVAL_BOOT_ID" ] || refuse boot-id
[ "$(date +%s)" -le "$UPHEAVAL_EXPIRES" ] || refuse expired
# On a node that is itself a container, the reset below would hit its host.
[ "$(readlink /proc/self/ns/pid)" = 'pid:[4026531836]' ] || refuse container

case $UPHEAVAL_MODE in
graceful)
	[ "$(cat /proc/1/comm)" = systemd ] || refuse no-systemd
	# SIGRTMIN+5: systemd starts reboot.target.
	kill -39 1 || refuse not-permitted
	;;
force)
	echo b >/proc/sysrq-trigger || refuse not-permitted
	;;
esac
