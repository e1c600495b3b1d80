# shellcheck shell=sh disable=SC2154,SC2034 # variables are from functions.sh and process.sh
# Kills a process, and waits for whatever supervises it to start another.

choose_process
# Signal 0 is not delivered. It only tests the permission.
kill -0 "$pid" || refuse not-permitted

gate
kill -KILL "$pid" || refuse not-permitted
acted=$(date +%s)
seen="$UPHEAVAL_MODE (PID $pid) was killed"
report acted "$seen"

is_replaced() { is_running && [ "$pids" != "$pid" ]; }

if recovers is_replaced; then
	report over "$seen, and a new process runs as PID $pids"
else
	report stuck "$seen, and no new process ran within \`recoveryTimeout\`"
fi
