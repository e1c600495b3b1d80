//! Registers a node, renews its lease, and reports its boot ID.

use std::time::Duration;

use serde_json::{Value, json};
use tokio::time::{Instant, timeout};

use super::mirror_pods;
use crate::cluster::ApiResult;
use crate::lab::addresses::KUBELET_PORT;
use crate::lab::api::{items, now, text};
use crate::lab::binaries::ARCHITECTURE;
use crate::lab::cluster::Cluster;
use crate::lab::node::{Node, NodeState};

pub const NODES: &str = "/api/v1/nodes";
const LEASES: &str = "/apis/coordination.k8s.io/v1/namespaces/kube-node-lease/leases";
const CONTROL_PLANE_ROLE: &str = "node-role.kubernetes.io/control-plane";
/// More often than a kubelet, so that a drill learns sooner that a node is back.
const HEARTBEAT: Duration = Duration::from_secs(2);
/// Mends what others have changed.
const RESYNC: Duration = Duration::from_secs(10);
const RETRY_PAUSE: Duration = Duration::from_millis(250);

/// What the API shows of a node's state.
fn visible(state: &NodeState) -> (String, Vec<(bool, bool, u32)>) {
    let processes = state.processes.values();
    let processes =
        processes.map(|process| (process.is_ready, process.is_upgraded, process.starts));
    (state.boot_id.clone(), processes.collect())
}

pub async fn keep_reporting(cluster: &Cluster, node: &Node) {
    loop {
        node.until(NodeState::kubelet_runs).await;
        tokio::select! {
            () = node.until(|state| !state.kubelet_runs()) => {}
            () = report_while_running(cluster, node) => {}
        }
    }
}

async fn report_while_running(cluster: &Cluster, node: &Node) {
    let mut reported: Option<(_, Instant)> = None;
    loop {
        let state = node.state();
        let shown = visible(&state);
        let is_due =
            reported.as_ref().is_none_or(|(last, at)| *last != shown || at.elapsed() > RESYNC);
        let mut pause = HEARTBEAT;
        if is_due {
            match report(cluster, node, &state).await {
                Ok(()) => reported = Some((shown.clone(), Instant::now())),
                Err(error) if error.is_transient() => pause = RETRY_PAUSE,
                Err(error) => tracing::warn!("cannot report on {}: {error}", node.name),
            }
        }
        // A heartbeat tells a drill that the pods' state is news, so it follows them.
        if pause == HEARTBEAT && renew_lease(cluster, node).await.is_err() {
            pause = RETRY_PAUSE;
        }
        // Either way it is time to look again.
        let _ = timeout(pause, node.until(|state| visible(state) != shown)).await;
    }
}

async fn report(cluster: &Cluster, node: &Node, state: &NodeState) -> ApiResult<()> {
    let path = format!("{NODES}/{}", node.name);
    let stored = match cluster.api.get_if_exists(&path).await? {
        Some(stored) => stored,
        None => cluster.api.create(NODES, &new_node(cluster, node)).await?,
    };
    let uid = text(&stored["metadata"]["uid"]);
    // First, so that a node is never back with the readiness that its pods had before the boot.
    mirror_pods::sync(cluster, node, state, uid).await?;
    let mut conditions = items(&stored["status"]["conditions"]).iter();
    let is_ready =
        conditions.any(|condition| condition["type"] == "Ready" && condition["status"] == "True");
    if !is_ready || stored["status"]["nodeInfo"]["bootID"] != state.boot_id {
        cluster.api.patch_status(&path, uid, &ready_status(cluster, node, state)).await?;
    }
    node.update(|state| state.is_registered = true);
    Ok(())
}

/// As a kubelet with graceful node shutdown does. A worker has no control-plane pod to show that it is down.
pub async fn report_shutdown(cluster: &Cluster, node: &Node) {
    let path = format!("{NODES}/{}", node.name);
    let report = async {
        let Some(stored) = cluster.api.get_if_exists(&path).await? else { return Ok(()) };
        let status = json!({"conditions": [condition("Ready", "False")]});
        cluster.api.patch_status(&path, text(&stored["metadata"]["uid"]), &status).await
    };
    // A machine shuts down whether or not the API answers.
    let _ = timeout(HEARTBEAT, report).await;
}

fn condition(kind: &str, status: &str) -> Value {
    json!({
        "type": kind,
        "status": status,
        "reason": "LabKubelet",
        "message": "a stand-in for the kubelet reports this",
        "lastHeartbeatTime": now(),
        "lastTransitionTime": now(),
    })
}

fn new_node(cluster: &Cluster, node: &Node) -> Value {
    let mut labels = json!({
        "kubernetes.io/hostname": node.name,
        "kubernetes.io/os": "linux",
        "kubernetes.io/arch": ARCHITECTURE,
        "topology.kubernetes.io/region": "lab",
        "topology.kubernetes.io/zone": format!("lab-{}", node.address.octets()[3] % 3),
    });
    let role = if node.is_master() { CONTROL_PLANE_ROLE } else { "node-role.kubernetes.io/worker" };
    labels[role] = "".into();
    let is_tainted = node.is_master() && cluster.spec.workers > 0;
    let taints = Vec::from_iter(is_tainted.then(|| json!({"key": role, "effect": "NoSchedule"})));
    json!({"metadata": {"name": node.name, "labels": labels}, "spec": {"taints": taints}})
}

fn ready_status(cluster: &Cluster, node: &Node, state: &NodeState) -> Value {
    // Nothing is used, so everything fits.
    let room =
        json!({"cpu": "1000", "memory": "4Ti", "ephemeral-storage": "100Ti", "pods": "10000"});
    let pressures =
        ["MemoryPressure", "DiskPressure", "PIDPressure"].map(|kind| condition(kind, "False"));
    json!({
        "capacity": room,
        "allocatable": room,
        "conditions": ([&pressures[..], &[condition("Ready", "True")]].concat()),
        "addresses": [{"type": "InternalIP", "address": node.address}, {"type": "Hostname", "address": node.name}],
        "daemonEndpoints": {"kubeletEndpoint": {"Port": KUBELET_PORT}},
        "nodeInfo": {
            "bootID": state.boot_id,
            "machineID": format!("{:032x}", node.address.to_bits()),
            // A kubelet may not be newer than an API server.
            "kubeletVersion": format!("v{}", cluster.spec.oldest_kubernetes()),
            "osImage": "upheaval lab",
            "operatingSystem": "linux",
            "architecture": ARCHITECTURE,
        },
    })
}

async fn renew_lease(cluster: &Cluster, node: &Node) -> ApiResult<()> {
    let time = format!("{:.6}", jiff::Timestamp::now());
    let spec = json!({"holderIdentity": node.name, "leaseDurationSeconds": 40, "renewTime": time});
    let lease = json!({"metadata": {"name": node.name}, "spec": spec});
    match cluster.api.merge(&format!("{LEASES}/{}", node.name), &lease).await {
        Err(error) if error.is_not_found() => cluster.api.create_if_missing(LEASES, &lease).await,
        renewed => renewed.map(|_| ()),
    }
}
