#!/usr/bin/env bash
# Installs upheaval from a git URL, from its package and from a release's tarball, and runs the lab's example
# with each binary in an empty folder. Arguments go to `cargo install`: --debug saves ten minutes.
# RELEASE names a folder from .ci/release, whose tarball is then not built again.
set -euo pipefail

repo=$(realpath "$(dirname "$0")/..")
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
# Shares the built dependencies.
export CARGO_TARGET_DIR=${CARGO_TARGET_DIR:-$repo/target}

cargo package --quiet --locked --no-verify --allow-dirty --manifest-path "$repo/Cargo.toml" \
    --package upheaval
tar -xzf "$CARGO_TARGET_DIR"/package/upheaval-*.crate -C "$work"
cargo install --quiet --locked "$@" --root "$work/from-package" --path "$work"/upheaval-*/
cargo install --quiet --locked "$@" --root "$work/from-git" --git "file://$repo" \
    --rev "$(git -C "$repo" rev-parse HEAD)"
[[ -n ${RELEASE:-} ]] || "$repo/.ci/release" --no-image "$work/release" >/dev/null
mkdir "$work/from-tarball"
tar -xzf "${RELEASE:-$work/release}"/*.tar.gz -C "$work/from-tarball" --strip-components=1

for root in "$work"/from-*; do
    mkdir "$root/empty"
    cd "$root/empty"
    "$root/bin/upheaval" run --lab >summary 2>log || { cat log summary >&2 && exit 1; }
    jq -e '.verdict == "pass" and .lab and .rounds[0].rollback.requestedPercent == 50
        and any(.rounds[0].reboots[]; .outcome == "confirmed")' upheaval-out/*/report.json >/dev/null
    echo "$(basename "$root"): $(head -n 1 summary)"
done
