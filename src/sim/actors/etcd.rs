//! The etcd operator. It reports the members' health after a delay, and runs their guard pods.

use std::sync::Arc;

use serde_json::{Value, json};
use tokio::time::Instant;

use super::world::{ChangeTopic, World};
use crate::sim::json::{Key, ObjectJsonExt, key};
use crate::sim::kinds::Kind;

pub const NAMESPACE: &str = "openshift-etcd";

fn guard_pod_key(node: &str) -> Key {
    key(NAMESPACE, &format!("etcd-guard-{node}"))
}

pub fn voters(world: &World) -> Vec<String> {
    world.hardware.lock().voters().map(|(name, _)| name.clone()).collect()
}

/// Whether the guards' disruption budget would let this node be drained.
pub fn are_other_guards_ready(world: &World, node: &str) -> bool {
    let others = voters(world).into_iter().filter(|other| other != node);
    let mut guards = others.filter_map(|other| world.get(Kind::Pod, &guard_pod_key(&other)));
    guards.all(|guard| guard.is("Ready"))
}

pub async fn run(world: Arc<World>) {
    let mut wakeup = world.wakeup(&[ChangeTopic::Machines], &[Kind::Node, Kind::Pod]);
    let mut random = world.setup.random_stream("etcd");
    let voters = voters(&world);
    let mut reported = None;
    let mut next_report = Some(Instant::now());
    loop {
        if voters.len() > 1 {
            for voter in &voters {
                reconcile_guard_pod(&world, voter).await;
            }
        }
        let mut down = voters.clone();
        down.retain(|voter| world.machine(voter).is_some_and(|machine| !machine.etcd_serves()));
        if reported.as_ref() == Some(&down) {
            next_report = None;
        } else if wakeup.is_due(*next_report.get_or_insert_with(|| random.deadline(5.0..60.0))) {
            publish_health(&world, voters.len(), &down).await;
            reported = Some(down);
            next_report = None;
        }
        wakeup.wait().await;
    }
}

async fn reconcile_guard_pod(world: &World, voter: &str) {
    let node = world.get_unscoped(Kind::Node, voter);
    let wanted = node.is_some_and(|node| node["spec"]["unschedulable"] != true);
    match world.get(Kind::Pod, &guard_pod_key(voter)) {
        None if wanted => {
            let (namespace, name) = guard_pod_key(voter);
            let container = json!({"name": "guard", "image": "registry.example/etcd-guard:1"});
            let pod = json!({
                "metadata": {"namespace": namespace, "name": name, "labels": {"app": "guard"}},
                "spec": {"nodeName": voter, "containers": [container]},
            });
            world.create(Kind::Pod, pod).await;
        }
        Some(pod) if !wanted && !pod.terminating() => world.evict(&pod).await,
        _ => {}
    }
}

async fn publish_health(world: &World, members: usize, down: &[String]) {
    let Some(etcd) = world.get_unscoped(Kind::Etcd, "cluster") else { return };
    let up = members - down.len();
    let names = down.join(", ");
    let count = format!("{members} members are available");
    let (reason, message) = match down {
        [] => ("AsExpected", count),
        _ => ("UnhealthyMembers", format!("{up} of {count}, {names} is unhealthy")),
    };
    let show = |etcd: &mut Value| {
        let mut conditions = world.conditions_of(etcd);
        let quorate = up * 2 > members;
        let quorum = if quorate { "EtcdQuorate" } else { "NoQuorum" };
        conditions.set("EtcdMembersAvailable", quorate, quorum, &message);
        conditions.set("EtcdMembersDegraded", !down.is_empty(), reason, &message);
        conditions.set("EtcdMembersControllerDegraded", false, "MembersReported", "");
    };
    world.update_status(Kind::Etcd, &etcd, show).await;
}
