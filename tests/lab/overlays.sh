#!/usr/bin/env bash
# Runs the overlays of deploy/ in a lab, with upheaval as the pods' program and only the rights that they grant.
#
#   overlays.sh UPHEAVAL [OVERLAY...]    UPHEAVAL is a built binary. The default is all four.
# shellcheck disable=SC2317 # `expect` calls the functions that it is given
set -euo pipefail
shopt -s inherit_errexit

here=$(dirname "$(realpath "$0")")
# shellcheck source-path=SCRIPTDIR source=lib/common.sh
. "$here/lib/common.sh"
upheaval=$(realpath -e "${1:?give the path of the upheaval binary}")
shift
(($#)) || set -- fleet soak nightly job
PATH=$("$here/tools.sh"):$PATH
work=$(mktemp -d)
poll=1

finish() {
    local status=$?
    if ((status)); then
        kube get pods,jobs -A || true
        tail -n 50 "$work"/lab/cluster/logs/upheaval* || true
    fi >&2
    "$upheaval" lab stop --dir "$work/lab" >/dev/null
    rm -rf "$work"
}
trap finish EXIT
kube() { kubectl --kubeconfig "$work/lab/kubeconfig" --cache-dir "$work/kubectl" "$@"; }

# expect WHAT VALUE COMMAND...: waits until COMMAND prints VALUE.
expect() {
    within 180 prints "${@:2}" || die "$1: expected '$2', and got '$("${@:3}")'"
    echo "ok: $1 ($SECONDS s)"
}
prints() { [[ $("${@:2}" 2>/dev/null) == "$1" ]]; }

# edit OVERLAY [DRILL-LINE...]: edits a copy as deploy/README.md says for a cluster that is not OpenShift.
edit() {
    cd "$work/deploy/overlays/$1"
    printf '%s\n' "name: $1" 'rollback: {at: 50%}' "${@:2}" 'upgrade:' '  settle: 2s' \
        '  workloads: [{kind: Deployment, namespace: shop, name: web, images: {web: "web:2"}}]' >drill.yaml
    sed -i 's|components/openshift|components/workloads|; /components\/monitoring/d' kustomization.yaml
    kustomize edit set image upheaval=upheaval:test
    # All pods share this machine.
    sed -i "s|--listen=0.0.0.0|--listen=\$(POD_IP)|" ./*.yaml
}
apply() { kustomize build "$1" | kube apply -f - >/dev/null; }
remove() { kube -n "$1" delete cronjobs,jobs,deployments,pods --all >/dev/null; }

# expect_job WHAT ENDING NAMESPACE NAME: waits for that Job to end.
expect_job() {
    within 300 job_ending "${@:3}" >/dev/null || die "$1: the Job has not ended"
    [[ $(job_ending "${@:3}") == "$2" ]] || die "$1: the Job is not $2"
    echo "ok: $1 ($SECONDS s)"
}
job_ending() {
    kube -n "$1" get job "$2" -o json |
        jq -er '.status.conditions[]? | select(.status == "True").type | select(test("^(Complete|Failed)$"))'
}
# claim NAMESPACE NAME: the folder that holds it.
claim() { find "$work/lab" -type d -name "$(kube -n "$1" get pvc "$2" -o 'jsonpath={.spec.volumeName}')"; }
verdict() { jq -r .verdict "$1/report.json"; }
web_image() { kube -n shop get deployment web -o 'jsonpath={..containers[0].image}'; }

test_job() {
    edit job 'reboots: {mode: force, at: 15%, max: 1, selector: node-role.kubernetes.io/control-plane, allowQuorumLoss: true}'
    apply .
    expect_job "job: a drill that resets the master passes" Complete upheaval upheaval
    expect "job: the workload is back" web:1 web_image
    remove upheaval
}

test_nightly() {
    local night
    edit nightly
    sed -i 's|schedule: .*|schedule: "* * * * *"|' cronjob.yaml
    apply .
    nights() { kube -n upheaval get jobs -o json | jq -r '[.items[].metadata.name][:2][]'; }
    two_nights() { nights | wc -l; }
    expect "nightly: the schedule starts two Jobs" 2 two_nights
    kube -n upheaval patch cronjob nightly -p '{"spec": {"suspend": true}}' >/dev/null
    for night in $(nights); do
        expect_job "nightly: $night succeeds" Complete upheaval "$night"
        expect "nightly: $night has its own report" pass verdict "$(claim upheaval nightly)/$night"
    done
    # A repeated verdict would have the first night's seed.
    seeds() { jq .seed "$(claim upheaval nightly)"/*/report.json | sort -u | wc -l; }
    expect "nightly: each night is a new drill" 2 seeds
    remove upheaval
}

# kubeconfig NAMESPACE ACCOUNT: prints one that logs in to the lab as that service account.
kubeconfig() {
    kube config view --raw --flatten -o json |
        jq --arg token "$(kube -n "$1" create token "$2")" '.users[].user = {$token}'
}

# The lab is the hub and both clusters. `east` has the roles, and `west` has none.
test_fleet() {
    local results
    edit fleet
    mkdir "$work/deploy/member"
    echo '{resources: [../base], components: [../components/workloads]}' >"$work/deploy/member/kustomization.yaml"
    apply "$work/deploy/member"
    sed -i 's/backoffLimit: .*/backoffLimit: 0/' job.yaml
    apply .
    kube -n upheaval-fleet create secret generic kubeconfigs >/dev/null \
        --from-file=east=<(kubeconfig upheaval upheaval) --from-file=west=<(kubeconfig shop default)
    expect_job "fleet: west is refused" Failed upheaval-fleet west
    expect_job "fleet: east passes all the same" Complete upheaval-fleet east
    results=$(claim upheaval-fleet results)/fleet-1
    expect "fleet: east has a folder of its name" pass verdict "$results/east"
    expect "fleet: so has west" inconclusive verdict "$results/west"

    sed 's|image: .*|image: upheaval:test|' report.yaml | kube create -f - >/dev/null
    expect "fleet: the report's pod exits as the worst cluster does" 4 \
        kube -n upheaval-fleet get pod report -o 'jsonpath={..state.terminated.exitCode}'
    named() { kube -n upheaval-fleet logs report | grep -owE 'east|west' | sort -u | xargs; }
    expect "fleet: the report names both" 'east west' named
    remove upheaval-fleet
}

# metric NAME: for each of the soak's pods, the metric's value and the pod's name, in rising order.
metric() {
    local pod address
    kube -n upheaval get pods -l app.kubernetes.io/component=soak -o json |
        jq -r '.items[] | select(.status.podIP // "" | startswith("127.")) | "\(.metadata.name) \(.status.podIP)"' |
        while read -r pod address; do
            curl -fsS --noproxy '*' -m 5 "http://$address:8080/metrics" |
                awk -v name="$1" -v pod="$pod" '$1 == name { print $2 + 0, pod }'
        done | sort -n
}
values() { metric "$1" | cut -d' ' -f1 | xargs; }

test_soak() {
    local passed='upheaval_rounds_total{verdict="pass"}' results
    edit soak 'repeat: {times: 2, pause: 15s}'
    apply .
    expect "soak: there is a standby and a leader" '0 1' values upheaval_leader
    results=$(claim upheaval results)/soak-1
    rounds() { jq -r '[.history[].verdict] | join(" ")' "$results/report.json"; }
    expect "soak: the first round passes" pass rounds
    kube -n upheaval delete pod "$(metric upheaval_leader | sed -n 's/^1 //p')" >/dev/null
    expect "soak: another pod takes over, and the history is whole" 'pass pass' rounds
    expect "soak: both pods serve the result" '2 2' values "$passed"
    expect "soak: the workload is back" web:1 web_image
    remove upheaval
}

cp -r "$here/../../deploy" "$work/"
jq -n --arg upheaval "$upheaval" \
    '{lab: {kubernetes: "1.34.3", masters: 1, workers: 2, podStart: "3s", programs: {"upheaval:test": [$upheaval]}}}' |
    "$upheaval" lab start - --dir "$work/lab" >/dev/null
kube create namespace shop >/dev/null
kube -n shop create deployment web --image web:1 --replicas 6 >/dev/null
kube -n shop patch deployment web -p '{"spec": {"strategy": {"rollingUpdate": {"maxSurge": 1, "maxUnavailable": 0}}}}' >/dev/null
kube -n shop rollout status deployment/web --timeout 2m >/dev/null
for overlay; do
    "test_$overlay"
    # So that no overlay has a right from the one before.
    kube get clusterrolebindings,rolebindings -A -o json |
        jq '.items |= map(select(.metadata.name | startswith("upheaval")))' | kube delete -f - >/dev/null
done
