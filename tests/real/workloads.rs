//! Drills of workloads, which the real controller manager rolls out.

use serde_json::json;

use crate::lab::*;

const KINDS: [Kind; 4] = [Kind::Rolling, Kind::Recreate, Kind::StatefulSet, Kind::DaemonSet];

fn goes_half_way_and_back(kind: Kind) -> String {
    let cluster = Cluster::plain();
    let workload = cluster.workload(kind);
    let images = format!("{TO_NEW}, prepare: {NEW}");
    cluster.drill(&[WORKLOAD_DRILL, &workload.entry(&images), AT_HALF]);
    workload.ration(NEW, PODS / 2);
    let mut drill = cluster.start(RUN);
    drill.records(2, "requested");
    assert!(each(&workload.pods(), "/spec/initContainers/0/image").contains(&NEW));
    assert!(each(&workload.pods(), "/spec/containers/0/image").iter().all(|it| *it == OLD));
    cluster.gate.open();
    drill.exits(0);

    workload.assert_is_as_it_was();
    assert_eq!(drill.round()["rollback"]["actualPercent"], 50.0);
    assert_eq!(cluster.requests().len(), 2);
    cluster.assert_nothing_left();
    let calls = cluster.audit();
    let mut asked = each(&calls, "/requestURI");
    asked.retain(|uri| uri.contains("openshift"));
    assert_eq!(asked, [""; 0]);
    drill.round()["checks"].to_string()
}

#[test]
#[ignore = "needs a control plane"]
fn a_rolling_deployment_goes_half_way_and_back() {
    goes_half_way_and_back(Kind::Rolling);
}

#[test]
#[ignore = "needs a control plane"]
fn a_recreated_deployment_goes_half_way_and_back_and_never_mixes_its_pods() {
    assert_says(&goes_half_way_and_back(Kind::Recreate), &["never run together"]);
}

#[test]
#[ignore = "needs a control plane"]
fn a_stateful_set_goes_half_way_and_back() {
    goes_half_way_and_back(Kind::StatefulSet);
}

#[test]
#[ignore = "needs a control plane"]
fn a_daemon_set_goes_half_way_and_back() {
    goes_half_way_and_back(Kind::DaemonSet);
}

#[test]
#[ignore = "needs a control plane"]
fn stages_go_in_order_and_back_in_reverse_across_a_sigkill_and_a_reboot() {
    let cluster = Cluster::plain();
    let [db, api, agent] =
        [(Kind::StatefulSet, "db"), (Kind::Rolling, "api"), (Kind::DaemonSet, "agent")]
            .map(|(kind, name)| cluster.workload_with(kind, name, json!({})));
    let entries = [&db, &api, &agent].map(|workload| workload.entry(TO_NEW)).concat();
    cluster.drill(&[WORKLOAD_DRILL, &entries, AT_HALF, ONE_REBOOT]);
    api.ration(NEW, 1);
    let mut drill = cluster.start(RUN);
    drill.records(1, "reboot requested");
    cluster.gate.until_reached();
    drill.kill();
    db.assert_runs(NEW, PODS);

    api.ration(NEW, 1);
    let mut drill = cluster.start(RUN);
    drill.records(2, "requested");
    cluster.gate.open();
    drill.exits(0);
    assert_eq!(each(&cluster.requests(), "/objectRef/name"), ["db", "api", "api", "db"]);
    assert_eq!(drill.round()["rollback"]["actualPercent"], 50.0);
    assert_eq!(drill.round()["reboots"][0]["outcome"], "confirmed");
    [db, api, agent].iter().for_each(Workload::assert_is_as_it_was);
    cluster.assert_nothing_left();
}

#[test]
#[ignore = "needs a control plane"]
fn a_rollout_has_converged_when_kubectl_says_so_and_no_sooner() {
    let cluster = Cluster::plain();
    for kind in KINDS {
        let workload = cluster.workload(kind);
        cluster.drill(&[WORKLOAD_DRILL, &workload.entry(TO_NEW)]);
        workload.ration(NEW, PODS - 1);
        let mut drill = cluster.start(&format!("run drill.yaml --yes --out {kind:?}"));
        let all_but_one =
            |it: &Process| it.entries("progress").iter().any(|it| it["updated"] == PODS - 1);
        drill.until("one pod is left", all_but_one);
        cluster.gate.until_reached();
        assert!(!workload.kubectl_says_done() && drill.entries("reached").is_empty(), "{kind:?}");
        cluster.gate.open();
        drill.records(1, "reached");
        workload.assert_runs(NEW, PODS);
        drill.exits(0);
    }
    cluster.assert_nothing_left();
}

#[test]
#[ignore = "needs a control plane"]
fn an_image_that_never_starts_misses_the_progress_deadline_and_is_rolled_back() {
    let cluster = Cluster::plain();
    let workload = cluster.workload(Kind::Rolling);
    let deadline = |seconds| {
        cluster.merge(&workload.path, json!({"spec": {"progressDeadlineSeconds": seconds}}))
    };
    let entry = workload.entry(&format!("app: {MISSING}"));
    cluster.drill(&[WORKLOAD_DRILL, &entry, "  onFailure: rollback\n"]);
    let mut drill = cluster.start(RUN);
    drill.until("the pull fails", |it| it.said().contains("ImagePullBackOff"));
    // Short for the upgrade alone, however busy the machine is.
    cluster.gate.hold(&["/pods/"]);
    deadline(1);
    drill.records(2, "requested");
    deadline(600);
    cluster.gate.open();
    drill.exits(1);
    assert_says(&drill.failures(), &["ProgressDeadlineExceeded", "ImagePullBackOff", MISSING]);
    workload.assert_is_as_it_was();
    cluster.assert_nothing_left();
}

#[test]
#[ignore = "needs a control plane"]
fn a_stateful_set_whose_broken_pod_blocks_the_rollback_is_freed() {
    let cluster = Cluster::plain();
    let workload = cluster.workload(Kind::StatefulSet);
    cluster.drill(&[WORKLOAD_DRILL, &workload.entry(&format!("app: {CRASHING}")), AT_HALF]);
    let mut drill = cluster.start(RUN);
    drill.until("the pod crashes", |it| it.said().contains("CrashLoopBackOff"));
    cluster.exits(0, "abort");
    drill.exits(4);
    workload.assert_is_as_it_was();
    let mut writes = cluster.writes();
    writes.retain(|call| call["objectRef"]["resource"] == "pods");
    assert_eq!(each(&writes, "/objectRef/name"), ["app-3"]);
    cluster.assert_nothing_left();
}

#[test]
#[ignore = "needs a control plane"]
fn a_quota_that_refuses_new_pods_is_named_in_the_failure() {
    let cluster = Cluster::plain();
    let no_gap =
        json!({"strategy": {"rollingUpdate": {"maxUnavailable": 0}}, "progressDeadlineSeconds": 5});
    for (kind, changes) in
        [(Kind::Rolling, no_gap), (Kind::StatefulSet, json!({})), (Kind::DaemonSet, json!({}))]
    {
        let workload = cluster.workload(kind);
        cluster.merge(&workload.path, json!({"spec": changes}));
        let quotas = format!("/api/v1/namespaces/{}/resourcequotas", workload.namespace);
        cluster.ok(
            "POST",
            &quotas,
            json!({"metadata": {"name": "tight"}, "spec": {"hard": {"pods": "1"}}}),
        );
        let counted = || cluster.get(&format!("{quotas}/tight"))["status"]["used"]["pods"] == "4";
        until("the quota is in force", counted);
        let timeout = if kind == Kind::Rolling { "" } else { "  timeout: 10s\n" };
        cluster.drill(&[WORKLOAD_DRILL, &workload.entry(TO_NEW), timeout]);
        let mut drill = cluster.start(&format!("run drill.yaml --yes --out {kind:?}"));
        drill.exits(1);
        let limit = if kind == Kind::Rolling { "ProgressDeadlineExceeded" } else { "within 10s" };
        assert_says(&drill.failures(), &[limit, "exceeded quota: tight"]);
    }
    cluster.assert_nothing_left();
}

#[test]
#[ignore = "needs a control plane"]
fn an_image_set_by_someone_else_fails_the_drill_names_them_and_stays() {
    let cluster = Cluster::plain();
    let workload = cluster.workload(Kind::Rolling);
    cluster.drill(&[WORKLOAD_DRILL, &workload.entry(TO_NEW), "  onFailure: rollback\n", AT_HALF]);
    workload.ration(NEW, 1);
    let mut drill = cluster.start(RUN);
    cluster.gate.until_reached();
    workload.kubectl("set image", "app=registry.example/app:3 --field-manager=gitops");
    drill.exits(1);
    assert_says(&drill.failures(), &["field manager gitops", "registry.example/app:3"]);
    let template = &cluster.get(&workload.path)["spec"]["template"];
    assert_eq!(template["spec"]["containers"][1]["image"], "registry.example/app:3");
    assert_eq!(cluster.requests().len(), 1);
    cluster.assert_nothing_left();
}

#[test]
#[ignore = "needs a control plane"]
fn a_change_of_replicas_is_followed_and_survives_the_rollback() {
    let cluster = Cluster::plain();
    let workload = cluster.workload(Kind::Rolling);
    cluster.drill(&[WORKLOAD_DRILL, &workload.entry(TO_NEW), AT_HALF]);
    workload.ration(NEW, 1);
    let mut drill = cluster.start(RUN);
    cluster.gate.until_reached();
    workload.kubectl("scale", "--replicas=8");
    drill.until("it counts 8", |it| it.entries("progress").iter().any(|it| it["total"] == 8));
    workload.ration(NEW, 3);
    drill.records(2, "requested");
    cluster.gate.open();
    drill.exits(0);
    assert_eq!(drill.round()["rollback"]["actualPercent"], 50.0);
    workload.assert_runs(OLD, 8);
}

#[test]
#[ignore = "needs a control plane"]
fn the_preflight_names_every_workload_that_would_not_roll_out() {
    let cluster = Cluster::plain();
    let made = |kind, name, changes| {
        let workload = cluster.workload_with(kind, name, json!({"replicas": 1}));
        cluster.merge(&workload.path, json!({"spec": changes}));
        workload.entry(TO_NEW)
    };
    let partition = json!({"updateStrategy": {"rollingUpdate": {"partition": 1}}});
    let on_delete = json!({"updateStrategy": {"type": "OnDelete", "rollingUpdate": null}});
    let stuck = json!({"template": {"spec": {"nodeSelector": {"no": "where"}}}});
    let entries = [
        "    - {kind: Deployment, namespace: default, name: absent, images: {app: x}}\n".to_owned(),
        made(Kind::Rolling, "misnamed", json!({})).replace("{app:", "{ap:"),
        made(Kind::Rolling, "same", json!({})).replace(NEW, OLD),
        made(Kind::Rolling, "paused", json!({"paused": true})),
        made(Kind::StatefulSet, "manual", on_delete),
        made(Kind::StatefulSet, "canary", partition),
        made(Kind::Rolling, "idle", json!({"replicas": 0})),
        made(Kind::Rolling, "busy", stuck),
    ];
    cluster.drill(&[WORKLOAD_DRILL, &entries.concat(), ONE_REBOOT]);
    cluster.kubectl("delete node master-0 master-1 master-2");
    let problems = [
        "absent does not exist",
        "misnamed has no container ap",
        "same already runs",
        "paused is paused",
        "manual has the strategy OnDelete",
        "canary has the partition 1",
        "idle has zero replicas",
        "busy is under way",
        "set `reboots.selector`",
    ];
    assert_says(&cluster.exits(3, RUN), &problems);
    assert_eq!(each(&cluster.writes(), "/requestURI"), [""; 0]);
}
