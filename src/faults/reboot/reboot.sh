# shellcheck shell=sh
# Reboots the machine that it runs on, at once. It follows guards.sh.

case $UPHEAVAL_MODE in
graceful)
	[ "$(cat /proc/1/comm)" = systemd ] || refuse no-systemd
	# Signal 0 is not delivered. It only tests the permission.
	kill -0 1 || refuse not-permitted
	gate
	# Through logind, so that the kubelet gets its time to end the pods. Without that, SIGRTMIN+5 makes
	# systemd start reboot.target.
	{ host systemctl is-active --quiet systemd-logind && host systemctl reboot; } ||
		kill -39 1 || refuse not-permitted
	;;
force)
	# This opens the file and writes nothing. For root, busybox's `test -w` is true even on a read-only mount.
	true >>/proc/sysrq-trigger || refuse not-permitted
	gate
	echo b >/proc/sysrq-trigger || refuse not-permitted
	;;
esac
