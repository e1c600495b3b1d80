//! Nodes: their status, which lags behind the machines, their leases, and which pods they accept.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use serde_json::{Value, json};

use super::hardware::{Machine, Role};
use super::world::{ChangeTopic, World};
use crate::sim::clock::{after, digest};
use crate::sim::json::ObjectJsonExt;
use crate::sim::kinds::Kind;
use crate::sim::setup::Flavour;

pub const LEASE_NAMESPACE: &str = "kube-node-lease";
/// Not scaled by `Setup::pace`, because readers of a lease rely on this period.
const RENEW_EVERY: Duration = Duration::from_secs(10);

pub fn new_node(world: &World, name: &str, machine: &Machine) -> Value {
    let role = |role: &str| format!("node-role.kubernetes.io/{role}");
    let mut labels = json!({"kubernetes.io/hostname": name, "kubernetes.io/os": "linux"});
    let mut spec = json!({});
    let compact = world.setup.topology.workers == 0 && machine.role == Role::Master;
    if world.is_openshift() {
        labels.put(&role(machine.role.name()), "");
        labels.put(&role("worker"), (compact || !machine.is_voter()).then_some(""));
    }
    if machine.role == Role::Master {
        labels.put(&role("control-plane"), "");
    }
    if world.setup.flavour == Flavour::K3s && machine.is_voter() {
        labels.put(&role("etcd"), "true");
    }
    if machine.is_voter() && !compact {
        spec.put("taints", json!([{"key": role("control-plane"), "effect": "NoSchedule"}]));
    }
    let room = json!({"cpu": "16", "memory": "64Gi", "pods": "250"});
    let info = json!({
        "machineID": digest(name, 32), "kubeletVersion": "v1.33.5",
        "operatingSystem": "linux", "architecture": "amd64",
    });
    json!({
        "metadata": {"name": name, "labels": labels},
        "spec": spec,
        "status": {"capacity": room, "allocatable": room, "nodeInfo": info},
    })
}

pub async fn run(world: Arc<World>) {
    let mut wakeup = world.wakeup(&[ChangeTopic::Machines], &[]);
    let mut random = world.setup.random_stream("node leases");
    let mut lease_ends = BTreeMap::new();
    loop {
        for name in world.machines().into_keys() {
            // Writes need quorum, so wait for it first and then read the machine's latest state.
            world.wait_until(|| world.has_quorum()).await;
            let Some(node) = world.get_unscoped(Kind::Node, &name) else { continue };
            let Some(machine) = world.machine(&name) else { continue };
            let (status, reason, message) = if !machine.kubelet_reports() {
                let lapse = || machine.went_down + random.duration_in(40.0..50.0);
                if !wakeup.is_due(*lease_ends.entry(name).or_insert_with(lapse)) {
                    continue;
                }
                ("Unknown", "NodeStatusUnknown", "Kubelet stopped posting node status.")
            } else {
                lease_ends.remove(&name);
                ("True", "KubeletReady", "kubelet is posting ready status")
            };
            let boot_id = Value::from(machine.boot_id);
            let current = node.condition("Ready")["status"] == status
                && node["status"]["nodeInfo"]["bootID"] == boot_id;
            if !current {
                let post = |node: &mut Value| {
                    let mut conditions = world.conditions_of(node);
                    conditions.set_status("Ready", status, reason, message);
                    *node.path_mut(&["status", "nodeInfo", "bootID"]) = boot_id.clone();
                };
                world.update_status(Kind::Node, &node, post).await;
            }
        }
        wakeup.wait().await;
    }
}

/// Whether a pod's selector and tolerations let it onto the node.
pub fn accepts_pod(node: &Value, pod_spec: &Value) -> bool {
    let tolerated = |taint: &Value| {
        let covers = |entry: &Value| entry["key"].text().is_empty() || entry["key"] == taint["key"];
        pod_spec["tolerations"].items().iter().any(covers)
    };
    let has_label = |(name, value): (&String, &Value)| node["metadata"]["labels"][name] == *value;
    pod_spec["nodeSelector"].fields().all(has_label)
        && node["spec"]["taints"].items().iter().all(tolerated)
}

/// The node that a DaemonSet's pod is meant for, or else the one with the fewest of its siblings.
pub fn choose_node(world: &World, pod: &Value) -> Option<String> {
    let affinity = &pod["spec"]["affinity"]["nodeAffinity"];
    let term = &affinity["requiredDuringSchedulingIgnoredDuringExecution"]["nodeSelectorTerms"][0];
    if let Some(named) = term["matchFields"][0]["values"][0].as_str() {
        return Some(named.into());
    }
    let owner = &pod["metadata"]["ownerReferences"][0];
    let siblings = world.owned_by(Kind::Pod, &json!({"metadata": owner}));
    let nodes = world.list(Kind::Node);
    let open = nodes.iter().filter(|node| {
        node.is("Ready") && node["spec"]["unschedulable"] != true && accepts_pod(node, &pod["spec"])
    });
    let load = |name: &&str| siblings.iter().filter(|pod| pod["spec"]["nodeName"] == *name).count();
    open.map(|node| node.name()).min_by_key(load).map(Into::into)
}

pub async fn renew_leases(world: Arc<World>) {
    let mut wakeup = world.wakeup(&[ChangeTopic::Machines], &[]);
    let mut due = BTreeMap::new();
    loop {
        for name in world.machines().into_keys() {
            world.wait_until(|| world.has_quorum()).await;
            if world.machine(&name).is_none_or(|machine| !machine.kubelet_reports()) {
                due.remove(&name);
            } else if due.get(&name).is_none_or(|due| wakeup.is_due(*due)) {
                let lease = json!({
                    "metadata": {"namespace": LEASE_NAMESPACE, "name": name},
                    "spec": {
                        "holderIdentity": name, "leaseDurationSeconds": 40,
                        "renewTime": format!("{:.6}", world.clock.now()),
                    },
                });
                world.merge_or_create(Kind::Lease, lease).await;
                let next = after(RENEW_EVERY);
                wakeup.is_due(next);
                due.insert(name, next);
            }
        }
        wakeup.wait().await;
    }
}
