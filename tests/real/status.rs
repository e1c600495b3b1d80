//! `status` and `audit` on a live cluster.

use serde_json::json;

use crate::lab::*;

#[test]
#[ignore = "needs a control plane"]
fn status_follows_a_cordon_and_audit_finds_a_bad_strategy() {
    let cluster = Cluster::openshift();
    assert_says(&cluster.exits(0, "status"), &["33 of 33", "master-0"]);
    let mut watch = cluster.start("status --watch -o json");
    watch.until("it has printed once", |it| it.said().contains("master-0"));
    assert!(!watch.said().contains("is cordoned"));
    cluster.merge("/api/v1/nodes/master-1", json!({"spec": {"unschedulable": true}}));
    watch.until("it shows the hold", |it| it.said().contains("master master-1 is cordoned"));

    cluster.exits(0, "audit");
    let sets = cluster.list("/apis/apps/v1/daemonsets");
    for set in &sets {
        let (namespace, name) =
            (text(&set["metadata"]["namespace"]), text(&set["metadata"]["name"]));
        let strategy = json!({"rollingUpdate": {"maxUnavailable": 2, "maxSurge": 0}});
        let path = format!("/apis/apps/v1/namespaces/{namespace}/daemonsets/{name}");
        cluster.merge(&path, json!({"spec": {"updateStrategy": strategy}}));
    }
    assert_says(&cluster.exits(1, "audit"), &["maxUnavailable", "10%", "33%"]);
    assert_eq!(cluster.writes(), [] as [serde_json::Value; 0]);
}
