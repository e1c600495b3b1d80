//! The etcd operator: its view of the members, which lags, and their guard pods.

use std::sync::Arc;

use serde_json::{Value, json};
use tokio::time::Instant;

use super::world::{Alarm, Topic, World};
use crate::sim::{
    clock::Dice,
    json::{Conditions, Json, Key, key},
    kinds::Kind,
};

pub const NAMESPACE: &str = "openshift-etcd";

fn guard(node: &str) -> Key {
    key(NAMESPACE, &format!("etcd-guard-{node}"))
}

pub fn voters(world: &World) -> Vec<String> {
    world.machines().into_iter().filter(|(_, m)| m.votes()).map(|(name, _)| name).collect()
}

/// Whether the guards' disruption budget would let this node be drained.
pub fn others_guarded(world: &World, node: &str) -> bool {
    let guards = voters(world).into_iter().filter(|other| other != node);
    guards.filter_map(|other| world.get(Kind::Pod, &guard(&other))).all(|guard| guard.is("Ready"))
}

pub async fn run(world: Arc<World>) {
    let objects = [Kind::Node, Kind::Pod].map(Topic::Objects);
    let bell = world.bell(&[Topic::Machines, objects[0], objects[1]]);
    let mut dice = Dice::new(&world.setup, "etcd");
    let voters = voters(&world);
    let mut shown = None;
    let mut next_look = Some(Instant::now());
    loop {
        let mut alarm = Alarm::default();
        if voters.len() > 1 {
            for voter in &voters {
                tend_guard(&world, voter).await;
            }
        }
        let mut down = voters.clone();
        down.retain(|voter| world.machine(voter).is_some_and(|machine| !machine.serves()));
        if shown.as_ref() == Some(&down) {
            next_look = None;
        } else if alarm.passed(*next_look.get_or_insert_with(|| dice.deadline(5.0..60.0))) {
            report(&world, voters.len(), &down).await;
            (shown, next_look) = (Some(down), None);
        }
        bell.wait(alarm.0).await;
    }
}

async fn tend_guard(world: &World, voter: &str) {
    let node = world.get(Kind::Node, &key("", voter));
    let wanted = node.is_some_and(|node| node["spec"]["unschedulable"] != true);
    match world.get(Kind::Pod, &guard(voter)) {
        None if wanted => {
            let (namespace, name) = guard(voter);
            let pod = json!({
                "metadata": {"namespace": namespace, "name": name, "labels": {"app": "guard"}},
                "spec": {
                    "nodeName": voter,
                    "containers": [{"name": "guard", "image": "registry.example/etcd-guard:1"}],
                },
            });
            world.create(Kind::Pod, pod).await;
        }
        Some(pod) if !wanted && !pod.terminating() => world.evict(&pod).await,
        _ => {}
    }
}

async fn report(world: &World, members: usize, down: &[String]) {
    let Some(etcd) = world.get(Kind::Etcd, &key("", "cluster")) else { return };
    let up = members - down.len();
    let (reason, message) = match down {
        [] => ("AsExpected", format!("{members} members are available")),
        _ => {
            let names = down.join(", ");
            (
                "UnhealthyMembers",
                format!("{up} of {members} members are available, {names} is unhealthy"),
            )
        }
    };
    let show = |etcd: &mut Value| {
        let mut conditions = Conditions::of(etcd, world.clock.stamp());
        let quorate = up * 2 > members;
        let quorum = if quorate { "EtcdQuorate" } else { "NoQuorum" };
        conditions.set("EtcdMembersAvailable", quorate, quorum, &message);
        conditions.set("EtcdMembersDegraded", !down.is_empty(), reason, &message);
        conditions.set("EtcdMembersControllerDegraded", false, "MembersReported", "");
    };
    world.report(Kind::Etcd, &etcd, show).await;
}
