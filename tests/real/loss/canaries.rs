//! `canaries`, and an operator that a thread plays.

use super::*;
use crate::good_upgrades::with_controller;

/// The old version marks each Widget. A new one that is faulty deletes those that it finds unmarked when it
/// starts, which are the ones that were made while neither ran.
fn drill_operator(is_faulty: bool) -> (Vec<String>, String) {
    let cluster = Cluster::plain();
    let operator = cluster.workload_with(
        Kind::Recreate,
        "operator",
        json!({"replicas": 1, "minReadySeconds": 4}),
    );
    let widgets = CustomKind::installed(&cluster, "Widget", "Namespaced");
    cluster.write("widget.json", widgets.object("db").to_string());
    let check = "checks: [{kind: canaries, manifests: [widget.json]}]\n";
    cluster.drill(&[
        WORKLOAD_DRILL,
        &operator.entry(TO_NEW),
        "rollback: {at: 100%, hold: 2s}\n",
        check,
    ]);

    let client = &cluster.client;
    let call = |method: &str, path: &str, body| {
        block_on(crate::api_checks::call(client, method, path, body)).1
    };
    let deployment =
        format!("/apis/apps/v1/namespaces/{}/deployments/operator", operator.namespace);
    let all = format!("/apis/{}/v1/namespaces/upheaval-canaries/widgets", widgets.group);
    let (mut has_started, mut deleted) = (false, 0);
    let reconcile = || {
        let own = call("GET", &deployment, Value::Null);
        // The controller's first status for the new spec still counts the old pod as available.
        if own["status"]["availableReplicas"] != 1
            || own["status"]["updatedReplicas"] != 1
            || own["status"]["observedGeneration"] != own["metadata"]["generation"]
        {
            return;
        }
        let is_starting =
            own["spec"].to_string().contains(NEW) && !std::mem::replace(&mut has_started, true);
        let listed = call("GET", &all, Value::Null);
        let widgets = listed["items"].as_array().into_iter().flatten();
        for widget in widgets.filter(|widget| widget["metadata"]["labels"]["seen"].is_null()) {
            let path = format!("{all}/{}", text(&widget["metadata"]["name"]));
            if is_starting && is_faulty {
                call("DELETE", &path, Value::Null);
                deleted += 1;
            } else {
                call(
                    crate::api_checks::MERGE,
                    &path,
                    json!({"metadata": {"labels": {"seen": "yes"}}}),
                );
            }
        }
    };
    let mut drill = cluster.start(RUN);
    with_controller(reconcile, || drop(drill.exits(is_faulty.into())));
    assert_eq!(deleted > 0, is_faulty);
    assert!(!cluster.exists("/api/v1/namespaces/upheaval-canaries"));
    (drill.checks_not_passed(), drill.failures())
}

#[test]
#[ignore = "needs a control plane"]
fn an_operator_that_loses_what_is_made_during_its_upgrade_fails_and_its_correct_twin_passes() {
    let (failed, words) = drill_operator(true);
    assert_eq!(failed, ["canaries-survive: fail"]);
    assert_says(&words, &["(a copy of Widget/db, made in the upgrade) is lost"]);
    assert_eq!(drill_operator(false).0, [""; 0]);
}

#[test]
#[ignore = "needs a control plane"]
fn what_kubectl_exports_serves_as_a_manifest_and_a_workload_with_no_pod_is_named_by_the_hold() {
    let cluster = Cluster::plain();
    let operator = operator(&cluster);
    let here = &operator.namespace;
    let job = json!({"metadata": {"annotations": null}, "spec": {"suspend": true}});
    create(&cluster, here, &merged(chart_hook("seed", ""), job));
    cluster.kubectl(&format!("-n {here} create service nodeport open --tcp=80"));
    cluster.write("exported.yaml", cluster.kubectl(&format!("-n {here} get job,service -o yaml")));
    let no_account = json!({"spec": {"template": {"spec": {"serviceAccountName": "missing"}}}});
    create(&cluster, here, &merged(deployment("stuck", 1, OLD), no_account));
    let rest = "rollback: {at: 100%, hold: {replacePods: true}}\nchecks: [{kind: canaries, manifests: [exported.yaml]}]\n";
    operator_drill(&cluster, &operator, "", rest);
    let mut drill = cluster.start(RUN);
    drill.exits(0);
    assert_says(
        &lines_of(&drill, "notChecked"),
        &["/stuck, as it has 0 of 1 pods ready", "serviceaccount \"missing\" not found"],
    );
}
