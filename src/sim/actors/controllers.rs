//! The controller manager's loop, and its controllers other than the one for Deployments.

use std::sync::Arc;

use serde_json::Value;

use super::deployments::DeploymentController;
use super::nodes;
use super::workload_objects::{
    count, is_available, new_status, owner_references, replicas, resolve_count, template_hash,
};
use super::world::World;
use crate::sim::clock::SeededRandom;
use crate::sim::json::ObjectJsonExt;
use crate::sim::kinds::Kind;

const REVISION: &str = "controller-revision-hash";

pub async fn run(world: Arc<World>) {
    let kinds = [Kind::Pod, Kind::Node, Kind::ReplicaSet, Kind::PodDisruptionBudget];
    let mut wakeup = world.wakeup(&[], &[&kinds[..], &Kind::WORKLOADS].concat());
    let mut deployments = DeploymentController::new(&world);
    let mut names = world.setup.random_stream("pod names");
    let owners = [Kind::Deployment, Kind::ReplicaSet, Kind::StatefulSet, Kind::DaemonSet];
    let queue = world.work_queue(&owners);
    loop {
        for kind in owners {
            for key in queue.take_due(kind) {
                let Some(object) = world.get(kind, &key) else { continue };
                let writes = *world.writes_sent.lock();
                match kind {
                    Kind::Deployment => deployments.reconcile(&world, &object, &mut wakeup).await,
                    Kind::ReplicaSet => reconcile_replica_set(&world, &object, &mut names).await,
                    Kind::StatefulSet => reconcile_stateful_set(&world, &object).await,
                    _ => reconcile_daemon_set(&world, &object, &mut names).await,
                }
                // A write that was refused changes nothing, and is tried again in the next pass.
                if writes != *world.writes_sent.lock() {
                    queue.add(kind, &key);
                }
                queue.add_when_due(kind, key, &mut wakeup);
            }
        }
        for budget in world.list(Kind::PodDisruptionBudget) {
            reconcile_disruption_budget(&world, &budget).await;
        }
        queue.wait(&mut wakeup).await;
    }
}

fn new_pod(kind: Kind, owner: &Value, suffix: &str) -> Value {
    let mut pod = owner["spec"]["template"].clone();
    let metadata = pod.path_mut(&["metadata"]);
    metadata.put("name", format!("{:.240}-{suffix}", owner.name()));
    metadata.put("namespace", owner["metadata"]["namespace"].clone());
    metadata.put("ownerReferences", owner_references(kind, owner));
    pod
}

async fn publish(world: &World, kind: Kind, object: &Value, status: &Value) {
    if status.fields().any(|(field, value)| object["status"][field] != *value) {
        let merge = |object: &mut Value| json_patch::merge(object.path_mut(&["status"]), status);
        world.update_status(kind, object, merge).await;
    }
}

async fn reconcile_replica_set(world: &World, set: &Value, names: &mut SeededRandom) {
    let mut pods = world.owned_by(Kind::Pod, set);
    pods.retain(|pod| !pod.terminating());
    let (present, ready) = (pods.len() as i64, count(&pods, is_available));
    let counts = [("readyReplicas", ready), ("availableReplicas", ready)];
    publish(world, Kind::ReplicaSet, set, &new_status(set, &[("replicas", present)], &counts))
        .await;

    for _ in present..replicas(set) {
        world.create(Kind::Pod, new_pod(Kind::ReplicaSet, set, &names.pod_suffix())).await;
    }
    pods.sort_by_key(|pod| !pod.is("Ready"));
    for surplus in pods.iter().skip(replicas(set) as usize) {
        world.evict(surplus).await;
    }
}

/// Supports only `matchLabels`, and `minAvailable` as a count.
async fn reconcile_disruption_budget(world: &World, budget: &Value) {
    let mut pods = world.list(Kind::Pod);
    let labels = &budget["spec"]["selector"]["matchLabels"];
    pods.retain(|pod| pod["metadata"]["namespace"] == budget["metadata"]["namespace"]);
    pods.retain(|pod| labels.fields().all(|(name, value)| pod.label(name) == value.text()));
    let (healthy, desired) = (count(&pods, is_available), budget["spec"]["minAvailable"].int());
    let counts = [
        ("expectedPods", pods.len() as i64),
        ("currentHealthy", healthy),
        ("desiredHealthy", desired),
        ("disruptionsAllowed", healthy.saturating_sub(desired).max(0)),
    ];
    publish(world, Kind::PodDisruptionBudget, budget, &new_status(budget, &counts, &[])).await;
}

fn is_rolling(set: &Value) -> bool {
    set["spec"]["updateStrategy"]["type"] != "OnDelete"
}

async fn reconcile_stateful_set(world: &World, set: &Value) {
    let revision = format!("{:.52}-{}", set.name(), template_hash(set));
    let pods = world.owned_by(Kind::Pod, set);
    let on =
        |revision: &str| count(&pods, |pod| pod.label(REVISION) == revision && !pod.terminating());
    let (desired, present, ready) = (replicas(set), pods.len() as i64, count(&pods, is_available));
    let complete = [present, ready, on(&revision)] == [desired; 3];
    let reported = set["status"]["currentRevision"].as_str();
    let current = reported.filter(|_| !complete).unwrap_or(&revision);
    let always = [("replicas", present), ("availableReplicas", ready)];
    let optional = [
        ("readyReplicas", ready),
        ("updatedReplicas", on(&revision)),
        ("currentReplicas", on(current)),
    ];
    let mut status = new_status(set, &always, &optional);
    status.put("currentRevision", current);
    status.put("updateRevision", revision.as_str());
    publish(world, Kind::StatefulSet, set, &status).await;

    let ordinal =
        |pod: &Value| pod.name().rsplit('-').next().and_then(|number| number.parse::<i64>().ok());
    let pod_at = |wanted| pods.iter().find(|pod| ordinal(pod) == Some(wanted));
    for index in 0..desired {
        match pod_at(index) {
            Some(pod) if is_available(pod) => {}
            // Waits even if the template has changed since, which is how a real rollback sticks.
            Some(_) => return,
            None => {
                let mut pod = new_pod(Kind::StatefulSet, set, &index.to_string());
                *pod.path_mut(&["metadata", "labels", REVISION]) = revision.into();
                return world.create(Kind::Pod, pod).await;
            }
        }
    }
    let partition = set["spec"]["updateStrategy"]["rollingUpdate"]["partition"].int();
    let unwanted = pods.iter().filter(|pod| {
        let outdated = is_rolling(set) && pod.label(REVISION) != revision;
        ordinal(pod) >= Some(if outdated { partition.min(desired) } else { desired })
    });
    if let Some(pod) = unwanted.max_by_key(|pod| ordinal(pod)).filter(|pod| !pod.terminating()) {
        world.evict(pod).await;
    }
}

/// `maxSurge` is not simulated, and counts as `maxUnavailable: 1`.
async fn reconcile_daemon_set(world: &World, set: &Value, names: &mut SeededRandom) {
    let hash = template_hash(set);
    let mut nodes = world.list(Kind::Node);
    nodes.retain(|node| nodes::accepts_pod(node, &set["spec"]["template"]["spec"]));
    let pods = world.owned_by(Kind::Pod, set);
    let (desired, ready) = (nodes.len() as i64, count(&pods, is_available));
    let always = [
        ("desiredNumberScheduled", desired),
        ("currentNumberScheduled", pods.len() as i64),
        ("numberMisscheduled", 0),
        ("numberReady", ready),
    ];
    let optional = [
        ("updatedNumberScheduled", count(&pods, |pod| pod.label(REVISION) == hash)),
        ("numberAvailable", ready),
        ("numberUnavailable", (desired - ready).max(0)),
    ];
    publish(world, Kind::DaemonSet, set, &new_status(set, &always, &optional)).await;

    let limit = &set["spec"]["updateStrategy"]["rollingUpdate"]["maxUnavailable"];
    let mut room = resolve_count(limit, desired, true).unwrap_or(1).max(1) - (desired - ready);
    for node in &nodes {
        match pods.iter().find(|pod| pod["spec"]["nodeName"] == node.name()) {
            None => {
                let mut pod = new_pod(Kind::DaemonSet, set, &names.pod_suffix());
                *pod.path_mut(&["metadata", "labels", REVISION]) = hash.as_str().into();
                *pod.path_mut(&["spec", "nodeName"]) = node.name().into();
                world.create(Kind::Pod, pod).await;
            }
            Some(pod) if !is_rolling(set) || pod.terminating() || pod.label(REVISION) == hash => {}
            Some(pod) if !is_available(pod) => world.evict(pod).await,
            Some(pod) if room > 0 => {
                room -= 1;
                world.evict(pod).await;
            }
            Some(_) => {}
        }
    }
}
