#!/bin/sh
# Gives the lab's etcd a slow disk: strace delays each write to its WAL. It ends with the lab.
set -eu

lab=$(realpath "$(dirname "$KUBECONFIG")")

# Traces the process that has this lab's WAL open, for at most $1 seconds. 0 is until it ends.
delay_writes() {
    open=$(find /proc/[0-9]*/fd -lname "$lab/*/member/wal/*.wal" 2>/dev/null | head -n 1)
    [ -n "$open" ] || return 1
    timeout "$1" strace -f -o /dev/null -p "$(echo "$open" | cut -d/ -f3)" -P "$(readlink "$open")" \
        -e trace=write -e inject=write:delay_enter=200000
}

if [ "${1:-}" = --follow ]; then
    while [ -d "$lab" ]; do
        delay_writes 0 || sleep 1
    done
    exit
fi

# A drill without the delay would pass, and prove nothing.
status=0
delay_writes 1 || status=$?
if [ "$status" != 124 ]; then
    echo "strace cannot trace the lab's etcd: install it, and allow ptrace" >&2
    exit 1
fi
setsid --fork "$0" --follow
sleep 1
