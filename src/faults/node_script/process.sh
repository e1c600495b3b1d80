# shellcheck shell=sh
# Finds a process of the control plane. It follows functions.sh.

# argument FOLDER NUMBER: prints that word of a process's command line. The first is the program.
argument() { tr '\0' '\n' <"$1/cmdline" | sed -n "$2p"; }

# Sets $pids to the living processes that run the program UPHEAVAL_MODE in the host's network. That leaves
# out an application's own etcd, and a hosted cluster's control plane.
#
# kubeadm and RKE2 start each program under its own name. OpenShift does so through `nice`, `hyperkube` or
# `watch-termination`, which replace themselves or have another name. k3s has no such processes.
find_processes() {
	pids=
	for folder in /proc/[0-9]*; do
		{ read -r name <"$folder/comm"; } 2>/dev/null || continue
		# The kernel keeps only the first 15 characters of a name.
		case $UPHEAVAL_MODE in "$name"*) ;; *) continue ;; esac
		program=$(argument "$folder" 1)
		[ "${program##*/}" = "$UPHEAVAL_MODE" ] || continue
		# These make etcd a proxy, not a member. OpenShift runs `etcd grpc-proxy start` beside each member.
		case $(argument "$folder" 2) in grpc-proxy | gateway) continue ;; esac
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
