# shellcheck shell=sh
# Finds a process of the control plane. It follows functions.sh.

# Sets $pids to the living processes that run the program UPHEAVAL_MODE in the host's network. That leaves
# out an application's own etcd, and a hosted cluster's control plane.
find_processes() {
	pids=
	for folder in /proc/[0-9]*; do
		{ read -r name <"$folder/comm"; } 2>/dev/null || continue
		# The kernel keeps only the first 15 characters of a name.
		case $UPHEAVAL_MODE in "$name"*) ;; *) continue ;; esac
		program=$(tr '\0' '\n' <"$folder/cmdline" | head -n 1)
		[ "${program##*/}" = "$UPHEAVAL_MODE" ] || continue
		[ "$(readlink "$folder/ns/net")" = "$(readlink /proc/1/ns/net)" ] || continue
		pids="${pids:+$pids }${folder#/proc/}"
	done
}

# is_stopped PID
is_stopped() { grep -qs '^State:[[:space:]]*T' "/proc/$1/status"; }

# Sets $pids to the one process, and fails unless there is just one and it is not stopped.
is_running() {
	find_processes
	case $pids in '' | *' '*) return 1 ;; esac
	! is_stopped "$pids"
}

# Sets $pid to the process to hit.
choose_process() {
	is_running || case $pids in
	'') refuse no-process ;;
	*' '*) refuse many-processes ;;
	*) refuse stopped ;;
	esac
	# shellcheck disable=SC2034 # the fault's own script reads it
	pid=$pids
}
