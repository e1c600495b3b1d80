# shellcheck shell=sh disable=SC2034 # functions.sh reads `acted`
# Kills the main process of the container UPHEAVAL_CONTAINER_ID, and waits until that process is gone.

# Prints the PIDs in the container's cgroup, or in one below it. The runtimes name that cgroup ID,
# RUNTIME-ID, RUNTIME-ID.scope or SLICE:RUNTIME:ID. CRI-O's monitor has its own, crio-conmon-ID.
container_pids() {
	grep -sHE "[/:-]$UPHEAVAL_CONTAINER_ID(\\.scope)?(/|\$)" /proc/[0-9]*/cgroup |
		grep -v "conmon-$UPHEAVAL_CONTAINER_ID" | cut -d/ -f3 | sort -un
}

# read_process PID: sets $parent and $started, and fails if the process has ended.
read_process() {
	stat=$(cat "/proc/$1/stat" 2>/dev/null) || return 1
	# shellcheck disable=SC2086 # the fields after the name, which may itself hold spaces and brackets
	set -- ${stat##*) }
	[ $# -ge 20 ] || return 1
	parent=$2 started=${20}
	# The first thread can be a zombie while others still run.
	[ "$1" != Z ] || [ "${18}" -gt 1 ]
}

# Sets $pid and $pid_started. The main process is the oldest whose parent is outside the container: probes,
# `kubectl exec` and orphans all start later. It is not PID 1 of its namespace if the pod shares one.
choose_main_process() {
	# A short ID could match some other cgroup.
	[ "${#UPHEAVAL_CONTAINER_ID}" -ge 32 ] || refuse no-container
	members=$(container_pids | tr '\n' ' ')
	pid='' pid_started=''
	for member in $members; do
		read_process "$member" || continue
		case " $members" in *" $parent "*) continue ;; esac
		if [ -z "$pid" ] || [ "$started" -lt "$pid_started" ]; then
			pid=$member pid_started=$started
		fi
	done
	[ -n "$pid" ] || refuse no-container
}

# The start time tells the process from a later one with the same PID.
is_gone() { ! read_process "$pid" || [ "$started" != "$pid_started" ]; }

refuse_unsignalled() {
	! is_gone || refuse no-container
	refuse not-permitted
}

choose_main_process
# A process chooses its own name, and the report is one line.
name=$(tr -cd ' -~' <"/proc/$pid/comm")
# Signal 0 is not delivered. It only tests the permission.
kill -0 "$pid" || refuse_unsignalled

gate
kill -KILL "$pid" || refuse_unsignalled
acted=$(date +%s)
seen="its main process ($name, PID $pid) was killed"
report acted "$seen"

if recovers is_gone; then
	report over "$seen"
else
	report stuck "$seen, and had not ended within \`recoveryTimeout\`"
fi
