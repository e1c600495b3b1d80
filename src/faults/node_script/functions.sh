# shellcheck shell=sh
# What the scripts of faults other than reboots share. It follows guards.sh.
#
# The kubelet rewrites two dollar signs in a row, so no script has them.

acted=- last_seen=
# The pod is told to stop when its fault is to end early.
trap 'stopping=yes' TERM

# report STATE TEXT: replaces the pod's termination message, which report.rs reads.
report() { echo "$1 $acted$last_seen $(date +%s) $2" >/dev/termination-log; }

# need PROGRAM...: on the host.
need() {
	command -v nsenter >/dev/null || refuse no-nsenter
	for program; do
		# shellcheck disable=SC2016 # the host's shell expands it
		host sh -c 'command -v "$1"' sh "$program" >/dev/null || refuse "lacks $program"
	done
}

# The host's systemd must answer, and know `systemd-run --collect`.
need_systemd() {
	[ "$(cat /proc/1/comm)" = systemd ] || refuse no-systemd
	need systemd-run systemctl
	version=$(host systemctl show --property Version) || refuse not-permitted
	version=${version#"${version%%[0-9]*}"}
	[ "${version%%[!0-9]*}" -ge 236 ] || refuse 'lacks systemd 236 or later'
}

# recovers COMMAND...: whether that comes to succeed within `recoveryTimeout`.
recovers() {
	tries=$UPHEAVAL_RECOVERY
	until "$@"; do
		[ "$tries" -gt 0 ] || return 1
		tries=$((tries - 1))
		sleep 1
	done
}

# hold ACT UNDO: runs ACT, and UNDO after UPHEAVAL_SECONDS, both in the host's shell. It calls the fault's
# `in_effect`, which says in $seen what it saw.
#
# systemd gets the act, the time limit and the undo as one unit, so nothing can act without the undo
# being armed, and the undo needs neither this pod nor the API. The unit also ends if this script dies.
# UNDO must be plain words: a daemon-reload garbles variables, quotes and semicolons in a transient unit.
hold() {
	need_systemd
	read -r script _ </proc/self/stat
	gate
	host systemd-run --quiet --collect --unit "$UPHEAVAL_UNIT" \
		--property "RuntimeMaxSec=$UPHEAVAL_SECONDS" --property "RuntimeDirectory=$UPHEAVAL_UNIT" \
		--property TimeoutStartSec=30 --property "ExecStartPre=/bin/sh -c \"$1\"" \
		--property "ExecStopPost=/bin/sh -c \"$2\"" \
		/bin/sh -c "while [ -d /proc/$script ]; do sleep 1; done" ||
		seen='systemd could not start it'
	while [ -d "/proc/1/root/run/$UPHEAVAL_UNIT" ] && [ -z "$stopping" ]; do
		if in_effect; then
			[ "$acted" != - ] || acted=$(date +%s)
			last_seen=..$(date +%s)
			report acted "$seen"
		fi
		sleep 1
	done
	# This returns once UNDO has run, and fails if the unit is gone already.
	host systemctl stop "$UPHEAVAL_UNIT" 2>/dev/null
}
