//! The controller manager: its loop, what its controllers share, and the two smallest of them.

use std::{collections::BTreeSet, sync::Arc};

use serde_json::{Value, json};

use super::{
    deployments::Deployments,
    sets,
    world::{Alarm, Topic, World},
};
use crate::sim::{
    clock::{Dice, digest},
    json::Json,
    kinds::Kind,
};

pub async fn run(world: Arc<World>) {
    let kinds = [Kind::Pod, Kind::Node, Kind::ReplicaSet, Kind::PodDisruptionBudget];
    let topics: Vec<_> = kinds.into_iter().chain(Kind::WORKLOADS).map(Topic::Objects).collect();
    let bell = world.bell(&topics);
    let mut deployments = Deployments::new(&world);
    let mut names = Dice::new(&world.setup, "pod names");
    loop {
        let mut alarm = Alarm::default();
        for deployment in world.list(Kind::Deployment) {
            deployments.tend(&world, &deployment, &mut alarm).await;
        }
        for set in world.list(Kind::ReplicaSet) {
            tend_replica_set(&world, &set, &mut names).await;
        }
        for set in world.list(Kind::StatefulSet) {
            sets::tend_stateful_set(&world, &set).await;
        }
        for set in world.list(Kind::DaemonSet) {
            sets::tend_daemon_set(&world, &set, &mut names).await;
        }
        for budget in world.list(Kind::PodDisruptionBudget) {
            tend_budget(&world, &budget).await;
        }
        bell.wait(alarm.0).await;
    }
}

pub fn available(pod: &Value) -> bool {
    pod.is("Ready") && !pod.terminating()
}

pub fn count(pods: &[Arc<Value>], test: impl Fn(&Value) -> bool) -> i64 {
    pods.iter().filter(|pod| test(pod)).count() as i64
}

pub fn replicas(workload: &Value) -> i64 {
    workload["spec"]["replicas"].as_i64().unwrap_or(1).clamp(0, 5000)
}

pub fn template_hash(workload: &Value) -> String {
    digest(&workload["spec"]["template"].to_string(), 10)
}

/// A count, or a percentage of `total`.
pub fn share(amount: &Value, total: i64, round_up: bool) -> Option<i64> {
    let percent: Option<u8> = amount.text().strip_suffix('%').and_then(|p| p.parse().ok());
    let scaled = percent.map(|p| (i64::from(p) * total + if round_up { 99 } else { 0 }) / 100);
    scaled.or(amount.as_i64().map(|count| count.clamp(0, total)))
}

pub fn owner_references(kind: Kind, owner: &Value) -> Value {
    json!([{
        "apiVersion": kind.api_version(), "kind": kind.name(),
        "name": owner.name(), "uid": owner.uid(), "controller": true,
    }])
}

pub fn pod_of(kind: Kind, owner: &Value, suffix: &str) -> Value {
    let mut pod = owner["spec"]["template"].clone();
    let metadata = pod.slot(&["metadata"]);
    metadata.put("name", format!("{:.240}-{suffix}", owner.name()).into());
    metadata.put("namespace", owner["metadata"]["namespace"].clone());
    metadata.put("ownerReferences", owner_references(kind, owner));
    pod
}

pub fn random_suffix(names: &mut Dice) -> String {
    format!("{:.5}", names.uuid())
}

/// Puts counts in a status. As on a real server, those not `always` shown are left out at zero.
pub fn status_of(object: &Value, always: &[(&str, i64)], optional: &[(&str, i64)]) -> Value {
    let mut status = json!({"observedGeneration": object["metadata"]["generation"]});
    for (field, count) in always {
        *status.slot(&[field]) = (*count).into();
    }
    for (field, count) in optional {
        *status.slot(&[field]) = (*count != 0).then_some(*count).into();
    }
    status
}

pub async fn publish(world: &World, kind: Kind, object: &Value, status: &Value) {
    if status.fields().any(|(field, value)| object["status"][field] != *value) {
        world
            .report(kind, object, |object| json_patch::merge(object.slot(&["status"]), status))
            .await;
    }
}

async fn tend_replica_set(world: &World, set: &Value, names: &mut Dice) {
    let mut pods = world.owned_by(Kind::Pod, set);
    pods.retain(|pod| !pod.terminating());
    let (present, ready) = (pods.len() as i64, count(&pods, available));
    let counts = [("readyReplicas", ready), ("availableReplicas", ready)];
    publish(world, Kind::ReplicaSet, set, &status_of(set, &[("replicas", present)], &counts)).await;

    for _ in present..replicas(set) {
        world.create(Kind::Pod, pod_of(Kind::ReplicaSet, set, &random_suffix(names))).await;
    }
    pods.sort_by_key(|pod| !pod.is("Ready"));
    for surplus in pods.iter().skip(replicas(set) as usize) {
        world.evict(surplus).await;
    }
}

/// Knows only `matchLabels`, and `minAvailable` as a count.
async fn tend_budget(world: &World, budget: &Value) {
    let mut pods = world.list(Kind::Pod);
    let wanted: BTreeSet<_> =
        budget["spec"]["selector"]["matchLabels"].fields().map(|(k, v)| (k, v.text())).collect();
    pods.retain(|pod| {
        pod["metadata"]["namespace"] == budget["metadata"]["namespace"]
            && wanted.iter().all(|(name, value)| pod.label(name) == *value)
    });
    let (healthy, desired) = (count(&pods, available), budget["spec"]["minAvailable"].int());
    let counts = [
        ("expectedPods", pods.len() as i64),
        ("currentHealthy", healthy),
        ("desiredHealthy", desired),
        ("disruptionsAllowed", healthy.saturating_sub(desired).max(0)),
    ];
    publish(world, Kind::PodDisruptionBudget, budget, &status_of(budget, &counts, &[])).await;
}
