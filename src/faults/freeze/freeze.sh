# shellcheck shell=sh disable=SC2154 # variables are from functions.sh and process.sh
# Stops a process for a time.

choose_process
seen="$UPHEAVAL_MODE (PID $pid) was never seen stopped"
in_effect() { is_stopped "$pid" && seen="$UPHEAVAL_MODE (PID $pid) was seen stopped"; }

hold "kill -STOP $pid" "kill -CONT $pid"

# The kubelet may have replaced a process that failed its liveness probe.
if recovers is_running; then
	report over "$seen, and then running as PID $pids"
else
	report stuck "$seen, and did not run again within \`recoveryTimeout\`"
fi
