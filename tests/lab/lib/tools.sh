# shellcheck shell=bash disable=SC2154 # `cache` is from common.sh
# Finds or installs the programs that the labs run.

conda_package() {
    case $1 in
    etcd | etcdctl) echo etcd=3.4.16 ;;
    kube-apiserver | kube-controller-manager | kube-scheduler) echo kubernetes-server=1.34.3 ;;
    kubectl) echo kubernetes-client=1.34.3 ;;
    kubelet) echo kubernetes-node=1.34.3 ;;
    kustomize) echo kustomize=5.8.1 ;;
    helm) echo kubernetes-helm=4.2.0 ;;
    helm@3.14) echo kubernetes-helm=3.14.4 ;;
    helm@3.19) echo kubernetes-helm=3.19.0 ;;
    helm@4.0) echo kubernetes-helm=4.0.0 ;;
    prometheus) echo prometheus=2.34 ;;
    oc) echo openshift-cli=4.20.2 ;;
    *) die "the lab cannot install '$1'" ;;
    esac
}

from_conda() {
    local package prefix
    package=$(conda_package "$1") || exit
    prefix=$cache/conda/${package/=/-}
    if [[ ! -e $prefix/complete ]]; then
        command -v micromamba >/dev/null ||
            die "$1 is in neither KUBEBUILDER_ASSETS nor PATH, and micromamba is missing." \
                "Install one of them (https://mamba.readthedocs.io)."
        say "installing $package from conda-forge"
        rm -rf "$prefix"
        micromamba create -qy -p "$prefix" --override-channels -c conda-forge "$package" >&2 ||
            die "micromamba could not install $package"
        touch "$prefix/complete"
    fi
    echo "$prefix/bin/${1%@*}"
}

# conda-forge has no promtool. Debian's is unpacked, not installed, so no service starts.
promtool_from_debian() {
    local prefix=$cache/debian/promtool package=prometheus
    if [[ ! -x $prefix/promtool ]]; then
        command -v apt-get >/dev/null || die "promtool is not on PATH. Install Prometheus."
        if apt-cache show promtool 2>/dev/null | grep -q '^Filename:'; then package=promtool; fi
        say "unpacking promtool from Debian's $package"
        rm -rf "$prefix" && mkdir -p "$prefix/unpacked"
        (cd "$prefix" && apt-get download -qq -o APT::Sandbox::User="$(id -un)" "$package") >&2 ||
            die "could not download $package. Run apt-get update, or put promtool on PATH."
        dpkg-deb -x "$prefix"/*.deb "$prefix/unpacked"
        mv "$prefix/unpacked/usr/bin/promtool" "$prefix/"
        rm -rf "$prefix/unpacked" "$prefix"/*.deb
    fi
    echo "$prefix/promtool"
}

# conda-forge has no etcd after 3.4.16.
etcd_from_debian() {
    local prefix=$cache/debian/etcd package
    if [[ ! -x $prefix/usr/bin/etcd ]]; then
        say "unpacking etcd from Debian"
        rm -rf "$prefix" && mkdir -p "$prefix"
        (cd "$prefix" && apt-get download -qq -o APT::Sandbox::User="$(id -un)" etcd-client etcd-server) >&2 ||
            die "could not download etcd-server. Run apt-get update."
        for package in "$prefix"/*.deb; do dpkg-deb -x "$package" "$prefix"; done
    fi
    printf '%s\n' "$prefix"/usr/bin/{etcd,etcdctl}
}

# tool NAME[@VERSION]: prints the path of that program.
tool() (
    if [[ -n ${KUBEBUILDER_ASSETS:-} && -x $KUBEBUILDER_ASSETS/$1 ]]; then
        realpath -s "$KUBEBUILDER_ASSETS/$1"
    elif type -P "$1" >/dev/null; then
        realpath -s "$(type -P "$1")"
    else
        mkdir -p "$cache"
        exec 9>"$cache/install.lock"
        flock 9
        case $1 in
        promtool) promtool_from_debian ;;
        etcd@debian) etcd_from_debian ;;
        *) from_conda "$1" ;;
        esac
    fi
)

# tool_folder NAME...: prints a folder that holds all of them.
tool_folder() {
    local name path paths=() folder
    for name; do
        path=$(tool "$name") || exit
        mapfile -t -O "${#paths[@]}" paths <<<"$path"
    done
    # Named for its contents, so that callers with different PATHs do not disturb each other.
    folder=$cache/bin/$(printf '%s\n' "${paths[@]}" | sha256sum | cut -c1-12)
    mkdir -p "$folder"
    for path in "${paths[@]}"; do
        ln -s "$path" "$folder/" 2>/dev/null || [[ -x $folder/${path##*/} ]] ||
            die "could not link $path into $folder"
    done
    echo "$folder"
}
