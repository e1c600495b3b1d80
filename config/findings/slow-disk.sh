#!/bin/sh
# A fault for the lab's etcd: strace delays each write to its WAL and its database, until the process is killed.
#
#   slow-disk.sh start | is-slow | crash
set -eu

lab=$(realpath "${UPHEAVAL_LAB:?this fault is only for a drill with a lab section}")
# As /proc/PID/fd/N. Only this lab's etcd has a WAL below that folder.
wal=$(find /proc/[0-9]*/fd -lname "$lab/*/member/wal/*.wal" 2>/dev/null | head -n 1)
pid=$(echo "$wal" | cut -d/ -f3)
trace=$lab/slow-disk.trace

is_slow() {
    [ -n "$pid" ] && grep -qs '^TracerPid:.[1-9]' "/proc/$pid/status"
}

checked_writes() {
    grep -c ' write(.*/upheaval-register-' "$trace" || true
}

# The consistency check sees only the loss of its own writes, so the crash waits up to 5 s for one to stall in the WAL.
await_checked_write() {
    before=$(checked_writes)
    for _ in $(seq 100); do
        [ "$(checked_writes)" = "$before" ] || break
        sleep 0.05
    done
    sleep 0.2
}

case $1 in
start)
    strace -V >/dev/null
    # The trace holds what etcd writes.
    umask 077
    file=$(readlink "$wal")
    # The database is written every 100 ms, and would otherwise save what the WAL has missed.
    setsid --fork strace -f -o "$trace" -s 8192 -p "$pid" -P "$file" -P "${file%/wal/*}/snap/db" -e trace=write,pwrite64 \
        -e inject=write:delay_enter=1000000 -e inject=pwrite64:delay_enter=100000 >/dev/null 2>&1
    sleep 1
    ;;
is-slow) is_slow ;;
crash)
    if is_slow; then
        await_checked_write
        kill -KILL "$pid"
    fi
    ;;
esac
