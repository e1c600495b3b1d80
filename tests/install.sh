#!/usr/bin/env bash
# Installs the committed tree from a git URL and from its package, and runs a drill with each binary
# in an empty folder. Arguments go to `cargo install`: --debug saves ten minutes.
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

for root in "$work"/from-*; do
    mkdir "$root/empty"
    cd "$root/empty"
    "$root/bin/upheaval" run --simulate >summary 2>log
    jq -e '.verdict == "pass" and .rounds[0].rollback.requestedPercent == 50
        and any(.rounds[0].reboots[]; .outcome == "confirmed")' upheaval-out/*/report.json >/dev/null
    echo "$(basename "$root"): $(head -n 1 summary)"
done
