#!/bin/sh
# A fault for the lab's etcd: strace delays each write to its WAL and its database, until the process is killed.
#
#   slow-disk.sh start | is-slow | crash
set -eu

lab=$(realpath "$(dirname "$KUBECONFIG")")
# As /proc/PID/fd/N. Only this lab's etcd has a WAL below that folder.
wal=$(find /proc/[0-9]*/fd -lname "$lab/*/member/wal/*.wal" 2>/dev/null | head -n 1)
pid=$(echo "$wal" | cut -d/ -f3)

is_slow() {
    [ -n "$pid" ] && grep -qs '^TracerPid:.[1-9]' "/proc/$pid/status"
}

case $1 in
start)
    strace -V >/dev/null
    file=$(readlink "$wal")
    # The database is written every 100 ms, and would otherwise save what the WAL has missed.
    setsid --fork strace -f -o /dev/null -p "$pid" -P "$file" -P "${file%/wal/*}/snap/db" -e trace=write,pwrite64 \
        -e inject=write:delay_enter=1000000 -e inject=pwrite64:delay_enter=250000 >/dev/null 2>&1
    sleep 1
    ;;
is-slow) is_slow ;;
crash) if is_slow; then kill -KILL "$pid"; fi ;;
esac
