//! The StatefulSet and DaemonSet controllers.

use serde_json::Value;

use super::{
    controllers::{
        available, count, pod_of, publish, random_suffix, replicas, share, status_of, template_hash,
    },
    nodes,
    world::World,
};
use crate::sim::{clock::Dice, json::Json, kinds::Kind};

const REVISION: &str = "controller-revision-hash";

fn rolls(set: &Value) -> bool {
    set["spec"]["updateStrategy"]["type"] != "OnDelete"
}

pub async fn tend_stateful_set(world: &World, set: &Value) {
    let revision = format!("{:.52}-{}", set.name(), template_hash(set));
    let pods = world.owned_by(Kind::Pod, set);
    let on = |revision: &str| count(&pods, |p| p.label(REVISION) == revision && !p.terminating());
    let (desired, present, ready) = (replicas(set), pods.len() as i64, count(&pods, available));
    let complete = [present, ready, on(&revision)] == [desired; 3];
    let current =
        set["status"]["currentRevision"].as_str().filter(|_| !complete).unwrap_or(&revision);
    let mut status = status_of(
        set,
        &[("replicas", present), ("availableReplicas", ready)],
        &[
            ("readyReplicas", ready),
            ("updatedReplicas", on(&revision)),
            ("currentReplicas", on(current)),
        ],
    );
    status.put("currentRevision", current.into());
    status.put("updateRevision", revision.as_str().into());
    publish(world, Kind::StatefulSet, set, &status).await;

    let ordinal = |pod: &Value| pod.name().rsplit('-').next().and_then(|n| n.parse::<i64>().ok());
    let pod_at = |wanted| pods.iter().find(|pod| ordinal(pod) == Some(wanted));
    for index in 0..desired {
        match pod_at(index) {
            Some(pod) if available(pod) => {}
            // Even when the template has changed since: this is how a rollback gets stuck.
            Some(_) => return,
            None => {
                let mut pod = pod_of(Kind::StatefulSet, set, &index.to_string());
                *pod.slot(&["metadata", "labels", REVISION]) = revision.into();
                return world.create(Kind::Pod, pod).await;
            }
        }
    }
    let partition = set["spec"]["updateStrategy"]["rollingUpdate"]["partition"].int();
    let unwanted = pods.iter().filter(|pod| {
        let outdated = rolls(set) && pod.label(REVISION) != revision;
        ordinal(pod) >= Some(if outdated { partition.min(desired) } else { desired })
    });
    if let Some(pod) = unwanted.max_by_key(|pod| ordinal(pod)).filter(|pod| !pod.terminating()) {
        world.evict(pod).await;
    }
}

/// A surge is played as one pod unavailable.
pub async fn tend_daemon_set(world: &World, set: &Value, names: &mut Dice) {
    let hash = template_hash(set);
    let mut nodes = world.list(Kind::Node);
    nodes.retain(|node| nodes::admits(node, &set["spec"]["template"]["spec"]));
    let pods = world.owned_by(Kind::Pod, set);
    let (desired, ready) = (nodes.len() as i64, count(&pods, available));
    let status = status_of(
        set,
        &[
            ("desiredNumberScheduled", desired),
            ("currentNumberScheduled", pods.len() as i64),
            ("numberMisscheduled", 0),
            ("numberReady", ready),
        ],
        &[
            ("updatedNumberScheduled", count(&pods, |pod| pod.label(REVISION) == hash)),
            ("numberAvailable", ready),
            ("numberUnavailable", (desired - ready).max(0)),
        ],
    );
    publish(world, Kind::DaemonSet, set, &status).await;

    let limit = &set["spec"]["updateStrategy"]["rollingUpdate"]["maxUnavailable"];
    let mut room = share(limit, desired, true).unwrap_or(1).max(1) - (desired - ready);
    for node in &nodes {
        match pods.iter().find(|pod| pod["spec"]["nodeName"] == node.name()) {
            None => {
                let mut pod = pod_of(Kind::DaemonSet, set, &random_suffix(names));
                *pod.slot(&["metadata", "labels", REVISION]) = hash.as_str().into();
                *pod.slot(&["spec", "nodeName"]) = node.name().into();
                world.create(Kind::Pod, pod).await;
            }
            Some(pod) if !rolls(set) || pod.terminating() || pod.label(REVISION) == hash => {}
            Some(pod) if !available(pod) => world.evict(pod).await,
            Some(pod) if room > 0 => {
                room -= 1;
                world.evict(pod).await;
            }
            Some(_) => {}
        }
    }
}
