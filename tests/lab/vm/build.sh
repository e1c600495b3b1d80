# shellcheck shell=bash disable=SC2154 # variables are from vm.sh
# Builds the guests' root file system and the container images that they hold.

install_host_packages() {
    local pair missing=()
    for pair in qemu-system-x86_64:qemu-system-x86 mmdebstrap:mmdebstrap mke2fs:e2fsprogs \
        ip:iproute2 jq:jq socat:socat curl:curl openssl:openssl readelf:binutils; do
        command -v "${pair%:*}" >/dev/null || missing+=("${pair#*:}")
    done
    ((${#missing[@]})) || return 0
    command -v apt-get >/dev/null || die "the lab needs these Debian packages: ${missing[*]}"
    apt-get update -qq >&2
    DEBIAN_FRONTEND=noninteractive apt-get install -qqy --no-install-recommends "${missing[@]}" >&2
}

# Sets `guest` to a folder with root.img, vmlinuz and busybox.
build_guest() {
    local kubelet key root unit
    kubelet=$(tool kubelet)
    key=$(cd "$here/vm" && find guest build.sh "$kubelet" -xtype f -print0 | sort -z |
        xargs -0 cat | sha256sum | cut -c1-12)
    guest=$cache/guest/$key
    [[ ! -e $guest/complete ]] || return 0

    local packages=systemd,systemd-sysv,udev,dbus,linux-image-cloud-amd64,containerd,runc
    packages+=,containernetworking-plugins,iptables,nftables,busybox-static
    local debian
    debian=$cache/debian/bookworm-$(sha256sum <<<"$packages" | cut -c1-12).tar
    mkdir -p "$cache/debian"
    if [[ ! -e $debian ]]; then
        say "installing Debian for the guests"
        mmdebstrap --quiet --variant=minbase --format=tar --include="$packages" bookworm "$debian.part"
        mv "$debian.part" "$debian"
    fi

    say "building the guests' disk"
    rm -rf "$cache/guest"
    root=$guest/root
    mkdir -p "$root/lab"
    tar -xf "$debian" -C "$root" --exclude './dev/*'
    cp -r "$here/vm/guest/." "$root/"
    cp -L "$kubelet" "$root/usr/local/bin/"
    rm -f "$root/etc/hostname" "$root/etc/resolv.conf" "$root"/etc/systemd/system/timers.target.wants/*
    : >"$root/etc/machine-id"
    # Emulated time is dear, and the lab needs none of these.
    for unit in systemd-{udevd,udev-trigger}.service systemd-udevd-{control,kernel}.socket \
        getty.target e2scrub_reap.service; do
        ln -sf /dev/null "$root/etc/systemd/system/$unit"
    done
    mkdir -p "$root/etc/systemd/system/multi-user.target.wants"
    ln -s ../kubelet.service "$root/etc/systemd/system/multi-user.target.wants/"
    cp "$root"/boot/vmlinuz-* "$guest/vmlinuz"
    cp "$root/bin/busybox" "$guest/"
    mke2fs -q -t ext4 -d "$root" "$guest/root.img" 4G >/dev/null
    rm -rf "$root"
    touch "$guest/complete"
}

# Puts the program in the lab's folder. The command is the one in deploy/Containerfile.
build_program() {
    local program=${UPHEAVAL_BIN:-}
    if [[ -z $program ]]; then
        program=$(cd "$repo" && cargo rustc --locked --release --bin upheaval \
            --message-format json-render-diagnostics -- -C target-feature=+crt-static |
            jq -r '.executable // empty')
    fi
    [[ -x $program ]] || die "$program is not a program"
    [[ $(readelf --program-headers "$program") != *INTERP* ]] ||
        die "$program is linked dynamically, and the image has no libraries." \
            "Build it with: cargo rustc --release --bin upheaval -- -C target-feature=+crt-static"
    install -s "$program" "$lab/upheaval"
}
