#!/usr/bin/env bash
# Checks deploy/ against a real API server, and its alerts and dashboard with promtool.
#
#   manifests.sh UPHEAVAL    The path of a built binary, whose lab it uses.
set -euo pipefail
shopt -s inherit_errexit

here=$(dirname "$(realpath "$0")")
# shellcheck source-path=SCRIPTDIR source=lib/common.sh
. "$here/lib/common.sh"
upheaval=${1:?give the path of the upheaval binary}
deploy=$here/../../deploy
PATH=$("$here/tools.sh"):$PATH
work=$(mktemp -d)
trap '"$upheaval" lab stop --dir "$work" >/dev/null; rm -rf "$work"' EXIT

sed '1,/^spec:/d' "$deploy/components/monitoring/alerts.yaml" >"$work/rules.yaml"
cp "$here/alerts-test.yaml" "$work/"
promtool test rules "$work/alerts-test.yaml"
jq '{groups: [{name: "dashboard", rules: [.panels[].targets[] | {record: "panel", expr}]}]}' \
    "$deploy/components/monitoring/dashboard.json" |
    jq '.groups[].rules |= (to_entries | map(.value + {record: "panel_\(.key)"}))' >"$work/panels.yaml"
promtool check rules "$work/rules.yaml" "$work/panels.yaml"

"$upheaval" lab start - --dir "$work" >/dev/null <<<'lab: {kubernetes: 1.34.3, masters: 1, workers: 0}'
kube() { kubectl --kubeconfig "$work/kubeconfig" --cache-dir "$work/kubectl" "$@"; }

# What a dry run needs to find in place. The Prometheus operator's kinds get an open schema.
for kind in ServiceMonitor PrometheusRule; do
    jq -n --arg kind "$kind" --arg plural "${kind,,}s" '{
        apiVersion: "apiextensions.k8s.io/v1", kind: "CustomResourceDefinition",
        metadata: {name: "\($plural).monitoring.coreos.com"},
        spec: {group: "monitoring.coreos.com", scope: "Namespaced", names: {$kind, $plural},
            versions: [{name: "v1", served: true, storage: true,
                schema: {openAPIV3Schema: {type: "object", "x-kubernetes-preserve-unknown-fields": true}}}]}}'
done | kube create -f - >/dev/null
# kubectl gives up at once on a CRD that has no conditions yet.
within 60 kube wait --for condition=Established crd --all >/dev/null
for namespace in upheaval upheaval-fleet shop openshift-{etcd,kube-apiserver,cluster-version,machine-config-operator,monitoring}; do
    kube create namespace "$namespace" --save-config >/dev/null
done
# The program's own pods must meet the strictest level, though its namespace allows any.
kube label namespace upheaval upheaval-fleet pod-security.kubernetes.io/warn=restricted >/dev/null

dry_run() { kube apply --dry-run=server --validate=strict --warnings-as-errors -f - | wc -l; }
for overlay in "$deploy"/overlays/* "$deploy"/components/{workloads,checks,writable,hold,faults,etcd-leader}; do
    objects=$(kustomize build "$overlay" | dry_run)
    echo "ok: ${overlay#"$deploy/"}, $objects objects"
done
# OpenShift's restricted-v2 gives each namespace its own range of IDs, and refuses any other.
if grep -rE 'runAsUser|runAsGroup|fsGroup' "$deploy/overlays/fleet"; then
    echo "overlays/fleet fixes an ID" >&2
    exit 1
fi
dry_run <"$deploy/overlays/fleet/report.yaml" >/dev/null
echo "ok: overlays/fleet/report.yaml"
