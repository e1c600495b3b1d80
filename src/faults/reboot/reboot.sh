# shellcheck shell=sh
# Reboots the machine that it runs on, at once. It follows guards.sh.

case $UPHEAVAL_MODE in
graceful)
	[ "$(cat /proc/1/comm)" = systemd ] || refuse no-systemd
	# Through logind, so that the kubelet gets its time to end the pods. Without that, SIGRTMIN+5 makes
	# systemd start reboot.target.
	{ host systemctl is-active --quiet systemd-logind && host systemctl reboot; } ||
		kill -39 1 || refuse not-permitted
	;;
force)
	echo b >/proc/sysrq-trigger || refuse not-permitted
	;;
esac
