//! Why a workload's pods cannot be made or cannot start.

use crate::cluster::objects::{
    Collection, Condition, FailedCreateEvent, WorkloadId, WorkloadObject, parse_resource_version,
};
use crate::cluster::snapshot::{Snapshot, Source, SourcePurpose};
use crate::health::workloads::WorkloadWithPods;

pub fn failed_create_events(id: &WorkloadId) -> Source {
    let events = Collection::EVENTS.within(&id.namespace).with_field("reason", "FailedCreate");
    let label = "the Events in {namespace}";
    Source::new::<FailedCreateEvent>(SourcePurpose::Explanation, events, label)
}

/// The controller's latest FailedCreate Event, while the workload has too few pods.
fn failed_create(snapshot: &Snapshot, live: WorkloadWithPods) -> Option<String> {
    let event = snapshot
        .all::<FailedCreateEvent>(&failed_create_events(live.id))
        .filter(|event| event.involved_object.uid == live.controller.metadata.uid)
        .max_by_key(|event| parse_resource_version(&event.metadata.resource_version))?;
    (live.controller.status.replicas < live.desired())
        .then(|| format!("FailedCreate: {}", event.message))
}

pub fn missed_deadline_condition(controller: &WorkloadObject) -> Option<&Condition> {
    let condition = controller.status.conditions.when("Progressing", false);
    condition.filter(|condition| condition.reason == "ProgressDeadlineExceeded")
}

pub fn obstacles(snapshot: &Snapshot, live: WorkloadWithPods) -> Vec<String> {
    let refused = live.controller.status.conditions.when("ReplicaFailure", true);
    let stuck = live.running_pods().filter_map(|group| {
        let (pod, count) = (group.pod, group.count());
        let (reason, name) = (pod.summary.stuck_reason.as_ref()?, &pod.metadata.name);
        let others = if count > 1 { format!(" and {} more", count - 1) } else { String::new() };
        Some(format!("pod {name}{others}: {reason}: {}", pod.stuck_message))
    });
    let refused = refused.map(Condition::describe).into_iter();
    refused.chain(failed_create(snapshot, live)).chain(stuck).collect()
}
