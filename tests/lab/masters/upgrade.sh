# shellcheck shell=bash disable=SC2154 # `dir`, `here` and `masters` are from masters.sh
# A real upgrade of the three masters' API servers, and the drill for it.

old_version=1.33
new_version=1.34
# As a careful playbook would, it lets each server run for a while before it turns to the next.
seconds_between=4

# No other component may be newer than an API server, so those stay at the old version.
link_both_versions() {
    local name
    link_tools "kube-apiserver@$old_version" "kube-apiserver@$new_version"
    for name in kube-controller-manager kube-scheduler; do
        link_tools "$name@$old_version"
        mv -f "$dir/bin/$name@$old_version" "$dir/bin/$name"
    done
}

write_upgrade_drill() {
    cat >"$dir/drill.yaml" <<YAML
name: kubernetes-upgrade
upgrade:
  command:
    run: ["$here/masters.sh", move, "$dir", "$new_version"]
    undo: ["$here/masters.sh", move, "$dir", "$old_version"]
  track:
    - kind: Pod
      namespace: kube-system
      selector: component=kube-apiserver
      updated: self.spec.containers[0].image.endsWith(":$new_version")
  timeout: 10m
  settle: 10s
  settleTimeout: 90s
rollback: {at: 60%} # two of three
reboots:
  mode: force
  delay: 3s
  max: 1
  recoveryTimeout: 3m
  command: ["$here/masters.sh", reboot, "$dir", "{node}", "{mode}"]
checks:
  - kind: consistency
  - {kind: restored, namespaces: [default]}
YAML
}

# swap NODE VERSION
swap() {
    local server=$dir/$1/kube-apiserver
    touch "$server.stopping"
    echo "$2" >"$server.version.new" && mv -f "$server.version"{.new,}
    signal TERM "$server"
    within 20 gone "$server" || true
    end "$server"
    rm "$server.stopping"
    start_server "$1"
}

all_serve() {
    local node
    for node in "${masters[@]}"; do
        gone "$dir/$node/swap" && gone "$dir/$node/reboot" &&
            admin --server "$(<"$dir/$node/api.url")" get --request-timeout 5s --raw /readyz \
                >/dev/null 2>&1 || return
    done
}

await_all() { poll=0.5 within 300 all_serve || die "not all API servers are ready"; }

move() {
    local node pause=0
    [[ -e $dir/bin/kube-apiserver@$1 ]] ||
        die "the version is $old_version or $new_version, on masters started with --kubernetes-upgrade"
    await_all
    for node in "${masters[@]}"; do
        [[ $(<"$dir/$node/kube-apiserver.version") != "$1" ]] || continue
        sleep $pause
        await_all
        echo "moving $node to $1"
        # In a session of its own: the server must outlive this program, and a swap must not stop half-way.
        spawn "$dir/$node/swap" setsid flock -o "$dir/$node/lock" "$here/masters.sh" swap "$dir" "$node" "$1"
        await_all
        pause=$seconds_between
    done
    echo "all API servers are at $1"
}
