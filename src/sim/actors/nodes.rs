//! What the Nodes say, which trails what the machines do; and where pods are placed.

use std::{collections::BTreeMap, sync::Arc};

use serde_json::{Value, json};

use super::{
    machines::{Machine, Phase, Role},
    world::{Alarm, Topic, World},
};
use crate::sim::{
    Flavour,
    clock::{Dice, digest},
    json::{Conditions, Json, key},
    kinds::Kind,
};

pub fn node(world: &World, name: &str, machine: &Machine) -> Value {
    let role = |role: &str| format!("node-role.kubernetes.io/{role}");
    let mut labels = json!({"kubernetes.io/hostname": name, "kubernetes.io/os": "linux"});
    let mut spec = json!({});
    let compact = world.setup.topology.workers == 0 && machine.role == Role::Master;
    if world.openshift() {
        labels.put(&role(machine.role.name()), "".into());
        labels.put(&role("worker"), (compact || !machine.votes()).then_some("").into());
    }
    if machine.role == Role::Master {
        labels.put(&role("control-plane"), "".into());
    }
    if world.setup.flavour == Flavour::K3s && machine.votes() {
        labels.put(&role("etcd"), "true".into());
    }
    if machine.votes() && !compact {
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
    let bell = world.bell(&[Topic::Machines]);
    let mut dice = Dice::new(&world.setup, "node leases");
    let mut lease_ends = BTreeMap::new();
    loop {
        let mut alarm = Alarm::default();
        for name in world.machines().into_keys() {
            // Nothing can be reported without quorum, and by then the news may be different.
            world.until(|| world.has_quorum()).await;
            let Some((node, machine)) =
                world.get(Kind::Node, &key("", &name)).zip(world.machine(&name))
            else {
                continue;
            };
            let (status, reason, message) = if machine.phase == Phase::Off {
                let lapse = || machine.went_down + dice.span(40.0..50.0);
                if !alarm.passed(*lease_ends.entry(name).or_insert_with(lapse)) {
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
                    Conditions::of(node, world.clock.stamp())
                        .set_status("Ready", status, reason, message);
                    *node.slot(&["status", "nodeInfo", "bootID"]) = boot_id.clone();
                };
                world.report(Kind::Node, &node, post).await;
            }
        }
        bell.wait(alarm.0).await;
    }
}

/// Whether a pod's selector and tolerations let it onto the node.
pub fn admits(node: &Value, pod_spec: &Value) -> bool {
    let tolerated = |taint: &Value| {
        let covers = |t: &Value| t["key"].text().is_empty() || t["key"] == taint["key"];
        pod_spec["tolerations"].items().iter().any(covers)
    };
    pod_spec["nodeSelector"]
        .fields()
        .all(|(name, value)| node["metadata"]["labels"][name] == *value)
        && node["spec"]["taints"].items().iter().all(tolerated)
}

/// The node that a DaemonSet's pod is meant for, or else the one with the fewest of its siblings.
pub fn place(world: &World, pod: &Value) -> Option<String> {
    let required = &pod["spec"]["affinity"]["nodeAffinity"]["requiredDuringSchedulingIgnoredDuringExecution"]
        ["nodeSelectorTerms"][0];
    if let Some(named) = required["matchFields"][0]["values"][0].as_str() {
        return Some(named.into());
    }
    let owner = &pod["metadata"]["ownerReferences"][0];
    let (siblings, nodes) =
        (world.owned_by(Kind::Pod, &json!({"metadata": owner})), world.list(Kind::Node));
    let open = nodes.iter().filter(|node| {
        node.is("Ready") && node["spec"]["unschedulable"] != true && admits(node, &pod["spec"])
    });
    let load = |name: &&str| siblings.iter().filter(|pod| pod["spec"]["nodeName"] == *name).count();
    open.map(|node| node.name()).min_by_key(load).map(Into::into)
}
