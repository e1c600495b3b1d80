# shellcheck shell=bash disable=SC2154 # variables are from vm.sh
# One-layer container images, assembled without a container engine.

# pack NAME:TAG ROOT CONFIG: turns the folder ROOT into an archive in `docker save`'s format.
pack() {
    local work=$lab/images/work
    mkdir -p "$work"
    tar -cf "$work/layer.tar" -C "$2" .
    jq -n --argjson config "$3" --arg layer "sha256:$(sha256sum "$work/layer.tar" | cut -d' ' -f1)" \
        '{architecture: "amd64", os: "linux", $config, rootfs: {type: "layers", diff_ids: [$layer]}}' \
        >"$work/config.json"
    jq -n --arg name "lab.invalid/$1" '[{Config: "config.json", RepoTags: [$name], Layers: ["layer.tar"]}]' \
        >"$work/manifest.json"
    tar -cf "$lab/images/${1/:/-}.tar" -C "$work" manifest.json config.json layer.tar
    rm -rf "$work" "$2"
}

busybox_root() {
    local applet
    mkdir -p "$1/bin"
    cp "$guest/busybox" "$1/bin/"
    for applet in $("$guest/busybox" --list); do
        [[ $applet == busybox ]] || ln -s busybox "$1/bin/$applet"
    done
}

# shell_config COMMAND: a container's first process ignores SIGTERM unless it traps it.
shell_config() {
    jq -n --arg script "trap 'exit 0' TERM; $1 & wait" '{Env: ["PATH=/bin"], Cmd: ["sh", "-c", $script]}'
}

# The last stage of deploy/Containerfile, whose USER and ENTRYPOINT are read from it.
program_image() {
    local root=$lab/images/root file=$repo/deploy/Containerfile
    install -D -m 644 /etc/ssl/certs/ca-certificates.crt "$root/etc/ssl/certs/ca-certificates.crt"
    install "$lab/upheaval" "$root/upheaval"
    pack upheaval:1 "$root" "$(jq -n --arg User "$(sed -n 's/^USER //p' "$file")" \
        --argjson Entrypoint "$(sed -n 's/^ENTRYPOINT //p' "$file")" '{$User, $Entrypoint}')"
}

build_images() {
    local root=$lab/images/root version
    busybox_root "$root"
    pack busybox:1 "$root" "$(shell_config 'sleep 2147483647')"
    for version in 1 2; do
        busybox_root "$root"
        mkdir "$root/www"
        echo "$version" >"$root/www/version"
        pack "app:$version" "$root" "$(shell_config 'httpd -f -p 8080 -h /www')"
    done
    install -D "$tools/etcd" "$root/etcd"
    install -D "$tools/etcdctl" "$root/bin/etcdctl"
    pack etcd:1 "$root" '{"Entrypoint": ["/etcd"], "Env": ["PATH=/bin"]}'
}
