//! Shows a master's processes as static pods, with kubeadm's names and labels.

use serde_json::{Value, json};

use crate::cluster::ApiResult;
use crate::config::ControlPlaneProcess;
use crate::lab::RELEASE_LABEL;
use crate::lab::api::{core_path, items, now, text};
use crate::lab::cluster::Cluster;
use crate::lab::command_line::command_line;
use crate::lab::node::{Node, NodeState, ProcessState};

pub const MIRROR_ANNOTATION: &str = "kubernetes.io/config.mirror";
pub const NAMESPACE: &str = "kube-system";

fn pod_name(node: &Node, process: ControlPlaneProcess) -> String {
    format!("{}-{}", process.name(), node.name)
}

/// The process that a pod of this name shows.
pub fn find<'a>(
    cluster: &'a Cluster,
    namespace: &str,
    name: &str,
) -> Option<(&'a Node, ControlPlaneProcess)> {
    let on = |node| cluster.spec.processes.iter().map(move |process| (node, *process));
    let mut all = cluster.masters().iter().flat_map(on);
    all.find(|(node, process)| namespace == NAMESPACE && pod_name(node, *process) == name)
}

fn release_name(state: &ProcessState) -> &'static str {
    if state.is_upgraded { "upgraded" } else { "original" }
}

pub async fn sync(
    cluster: &Cluster,
    node: &Node,
    state: &NodeState,
    node_uid: &str,
) -> ApiResult<()> {
    let api = &cluster.api;
    for (process, state) in &state.processes {
        let path = core_path("pods", NAMESPACE, &pod_name(node, *process));
        let mut stored = api.get_if_exists(&path).await?;
        // A kubelet replaces the pod when its manifest changes, and when someone deletes it.
        let is_outdated = |pod: &mut Value| {
            let metadata = &pod["metadata"];
            metadata["labels"][RELEASE_LABEL] != release_name(state)
                || metadata["deletionTimestamp"].is_string()
        };
        if let Some(outdated) = stored.take_if(is_outdated) {
            api.delete_now(&path, text(&outdated["metadata"]["uid"])).await?;
        }
        let stored = match stored {
            Some(stored) => stored,
            None => {
                let pod = new_pod(cluster, node, node_uid, *process, state);
                api.create(&format!("/api/v1/namespaces/{NAMESPACE}/pods"), &pod).await?
            }
        };
        if let Some(status) = changed_status(node, &stored, state) {
            api.patch_status(&path, text(&stored["metadata"]["uid"]), &status).await?;
        }
    }
    Ok(())
}

fn new_pod(
    cluster: &Cluster,
    node: &Node,
    node_uid: &str,
    process: ControlPlaneProcess,
    state: &ProcessState,
) -> Value {
    let name = process.name();
    let version = &cluster.spec.master_release(state.is_upgraded).build_of(process).version;
    let owner = json!({"apiVersion": "v1", "kind": "Node", "name": node.name, "uid": node_uid, "controller": true});
    json!({
        "metadata": {
            "name": pod_name(node, process),
            "labels": {"component": name, "tier": "control-plane", RELEASE_LABEL: release_name(state)},
            "annotations": {MIRROR_ANNOTATION: release_name(state), "kubernetes.io/config.source": "file"},
            "ownerReferences": [owner],
        },
        "spec": {
            "nodeName": node.name,
            "hostNetwork": true,
            "priorityClassName": "system-node-critical",
            "tolerations": [{"operator": "Exists", "effect": "NoExecute"}],
            "containers": [{
                "name": name,
                "image": format!("{name}:v{version}").replace('+', "_"),
                "command": command_line(cluster, node, process, state.is_upgraded),
            }],
        },
    })
}

fn changed_status(node: &Node, stored: &Value, state: &ProcessState) -> Option<Value> {
    let restarts = state.starts.saturating_sub(1);
    let ready = if state.is_ready { "True" } else { "False" };
    let mut conditions = items(&stored["status"]["conditions"]).iter();
    let is_same =
        conditions.any(|condition| condition["type"] == "Ready" && condition["status"] == ready);
    if is_same && stored["status"]["containerStatuses"][0]["restartCount"] == restarts {
        return None;
    }
    let condition = |kind| json!({"type": kind, "status": ready, "lastTransitionTime": now()});
    let phase = match state.pid {
        Some(_) => json!({"running": {"startedAt": state.started_at}}),
        None if state.crashes > 1 => json!({"waiting": {"reason": "CrashLoopBackOff"}}),
        None => json!({"waiting": {"reason": "ContainerCreating"}}),
    };
    let container = &stored["spec"]["containers"][0];
    Some(json!({
        "phase": "Running",
        "hostIP": node.address,
        "podIP": node.address,
        "podIPs": [{"ip": node.address}],
        "conditions": (["ContainersReady", "Ready"].map(condition)),
        "containerStatuses": [{
            "name": container["name"],
            "image": container["image"],
            "imageID": "",
            "ready": state.is_ready,
            "restartCount": restarts,
            "state": phase,
        }],
    }))
}
