# shellcheck shell=bash
# Messages, waiting and background processes, for every lab script.

cache=${XDG_CACHE_HOME:-${HOME:-}/.cache}/upheaval
export cache

say() { printf '%s\n' "$*" >&2; }
die() { say "error: $*"; exit 1; }

# Prints the comment at the top of the running script.
usage() { sed -n '2,/^[^#]/s/^# \?//p' "$0"; }

# within SECONDS COMMAND...: true as soon as COMMAND is.
within() {
    local deadline=$((SECONDS + $1))
    shift
    until "$@"; do
        ((SECONDS < deadline)) || return 1
        sleep "${poll:-0.2}"
    done
}

# The start time tells a process from a later one with the same ID. A zombie has none.
started_at() {
    local stat fields
    { read -r stat <"/proc/$1/stat"; } 2>/dev/null || return 0
    read -ra fields <<<"${stat##*) }"
    # The first thread turns zombie while the others may still hold the sockets.
    [[ ${fields[0]} == Z && ${fields[17]} -le 1 ]] || echo "${fields[19]}"
}

# spawn PREFIX COMMAND...: runs in the background, with PREFIX.log and PREFIX.pid.
spawn() {
    local prefix=$1
    shift
    "$@" </dev/null >>"$prefix.log" 2>&1 &
    echo "$! $(started_at $!)" >"$prefix.pid"
    disown
}

alive() {
    local pid start
    [[ -f $1.pid ]] && read -r pid start <"$1.pid" &&
        [[ -n $start && $(started_at "$pid") == "$start" ]]
}

gone() { ! alive "$1"; }

# end PREFIX: kills what `spawn` started, if it still runs, and waits for it.
end() {
    local pid _
    if alive "$1"; then
        read -r pid _ <"$1.pid"
        kill -KILL "$pid" 2>/dev/null || true
        within 30 gone "$1" || die "process $pid ($1) did not end"
    fi
    rm -f "$1.pid"
}
