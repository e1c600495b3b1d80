//! Binds the pods that no scheduler places. A copy of a cluster asks for nodes that a lab does not have.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use super::api::{core_path, items, text};
use super::background_write::persist;
use super::cluster::Cluster;
use crate::cluster::objects::Collection;

fn is_left_unplaced(pod: &Value) -> bool {
    let spec = &pod["spec"];
    let mut conditions = items(&pod["status"]["conditions"]).iter();
    spec["nodeName"].is_null()
        && items(&spec["schedulingGates"]).is_empty()
        && (spec["schedulerName"] != "default-scheduler"
            || conditions.any(|condition| condition["reason"] == "Unschedulable"))
}

/// A DaemonSet's controller deletes a pod that is on another node than this.
fn node_of_daemon_pod(pod: &Value) -> Option<&str> {
    let required =
        &pod["spec"]["affinity"]["nodeAffinity"]["requiredDuringSchedulingIgnoredDuringExecution"];
    required["nodeSelectorTerms"][0]["matchFields"][0]["values"][0].as_str()
}

pub async fn serve(cluster: &'static Cluster) {
    let mut bound = BTreeSet::new();
    let mut nodes = cluster.nodes.iter().rev().take(cluster.spec.workers.max(1)).cycle();
    let on_change = |uid: &str, pod: Option<&Value>| {
        let Some(pod) = pod else {
            bound.remove(uid);
            return;
        };
        if !is_left_unplaced(pod) || !bound.insert(uid.to_owned()) {
            return;
        }
        let node = node_of_daemon_pod(pod).and_then(|name| cluster.node(name));
        let Some(node) = node.or_else(|| nodes.next()) else { return };
        let [namespace, name] = ["namespace", "name"].map(|key| text(&pod["metadata"][key]));
        let path = core_path("pods", namespace, name) + "/binding";
        let binding =
            json!({"metadata": {"name": name, "uid": uid}, "target": {"name": node.name}});
        persist(cluster, move || {
            let (path, binding) = (path.clone(), binding.clone());
            async move { cluster.api.create_if_missing(&path, &binding).await }
        });
    };
    cluster.api.follow(&Collection::PODS, on_change).await;
}
