//! Workloads that share their watches.

use std::collections::BTreeSet;

use serde_json::json;

use crate::lab::*;

/// What the drill has watched in the namespace: each resource, and whether it was narrowed by a selector.
fn watches(cluster: &Cluster, namespace: &str) -> BTreeSet<(String, bool)> {
    let calls = cluster
        .audit()
        .into_iter()
        .filter(|it| it["verb"] == "watch" && it["objectRef"]["namespace"] == namespace);
    calls
        .map(|it| {
            (
                text(&it["objectRef"]["resource"]).to_owned(),
                text(&it["requestURI"]).contains("Selector"),
            )
        })
        .collect()
}

#[test]
#[ignore = "needs a control plane"]
fn a_namespace_has_one_watch_for_each_kind_and_its_other_workloads_are_not_judged() {
    let cluster = Cluster::plain();
    cluster.add_namespace("many");
    let add = |name: &str| cluster.workload_in("many", Kind::Rolling, name, json!({"replicas": 1}));
    let apps = ["a", "a-b", "b", "c", "d", "e"].map(add);
    let bystander = add("a-b-c");
    let entries = String::from_iter(apps.iter().map(|it| it.entry(TO_NEW)));
    let changed = "checks: [{kind: restored, ignore: [{kind: Deployment, name: a-b-c}]}]";
    cluster.drill(&[WORKLOAD_DRILL, &entries, AT_HALF, changed]);
    assert_says(
        &cluster.start_through(&["prlimit", "--nofile=40"], RUN).exits(3),
        &["open files", "ulimit -n"],
    );

    let mut drill = cluster.start(RUN);
    drill.records(1, "requested");
    bystander.kubectl("set image", &format!("app={CRASHING}"));
    drill.exits(0);
    assert_eq!(
        (items(&drill.round()["operators"]).len(), &drill.round()["rollback"]["actualPercent"]),
        (6, &json!(50.0))
    );
    assert!(!drill.file("snapshot/workloads.yaml").contains("a-b-c"));
    assert_eq!(
        watches(&cluster, "many"),
        [("deployments".to_owned(), false), ("pods".to_owned(), false)].into()
    );
    cluster.assert_nothing_left();

    // A role may name the workloads that it covers.
    cluster.deploy(&[]);
    cluster.kubectl("delete clusterrolebinding upheaval-default-checks");
    let names = "--resource-name=a --resource-name=a-b --resource-name=b --resource-name=c --resource-name=d --resource-name=e";
    for (role, rules) in [
        ("named", format!("--resource=deployments {names}")),
        ("rest", "--resource=pods,replicasets".to_owned()),
    ] {
        cluster.kubectl(&format!("-n many create role {role} --verb=list,watch,patch {rules}"));
        cluster.kubectl(&format!(
            "-n many create rolebinding {role} --role={role} --serviceaccount=upheaval:upheaval"
        ));
    }
    cluster.exits(0, &format!("run drill.yaml --yes --out named {AS_ACCOUNT}"));
    assert!(watches(&cluster, "many").contains(&("deployments".to_owned(), true)));
}
