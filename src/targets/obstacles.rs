//! Why a workload's pods cannot be made or cannot start.

use crate::cluster::objects::{
    Collection, Condition, FailedCreateEvent, WorkloadId, parse_resource_version,
};
use crate::cluster::snapshot::{Source, SourcePurpose};
use crate::health::workloads::WorkloadWithPods;

pub fn failed_create_event_source(id: &WorkloadId) -> Source {
    let events = Collection::EVENTS.within(&id.namespace).with_field("reason", "FailedCreate");
    let label = "the Events in {namespace}";
    Source::new::<FailedCreateEvent>(SourcePurpose::Explanation, events, label)
}

/// The controller's latest FailedCreate Event, while the workload has too few pods.
fn describe_failed_create(live: WorkloadWithPods) -> Option<String> {
    let events = live.snapshot.all::<FailedCreateEvent>(&failed_create_event_source(live.id));
    let event = events
        .filter(|event| event.involved_object.uid == live.controller.metadata.uid)
        .max_by_key(|event| parse_resource_version(&event.metadata.resource_version))?;
    (live.controller.status.replicas < live.desired())
        .then(|| format!("FailedCreate: {}", event.message))
}

pub fn describe_obstacles(live: WorkloadWithPods) -> Vec<String> {
    let refused = live.controller.status.conditions.with_status("ReplicaFailure", true);
    let stuck = live.running_pods().filter_map(|group| {
        let pod = group.pod;
        let name = &pod.metadata.name;
        let reason = pod.summary.stuck_reason.as_ref()?;
        let count = group.count();
        let others = if count > 1 { format!(" and {} more", count - 1) } else { String::new() };
        Some(format!("pod {name}{others}: {reason}: {}", pod.stuck_message))
    });
    let refused = refused.map(Condition::describe).into_iter();
    refused.chain(describe_failed_create(live)).chain(stuck).collect()
}

pub struct Failure {
    /// A request stores this, so that it is not blamed for a failure that showed before it.
    pub fingerprint: String,
    pub message: String,
}

/// The controller's report that the rollout has passed its `progressDeadlineSeconds`.
pub fn progress_deadline_error(live: WorkloadWithPods) -> Option<Failure> {
    let condition = live.controller.status.conditions.with_status("Progressing", false);
    let condition = condition.filter(|condition| condition.reason == "ProgressDeadlineExceeded")?;
    let reasons = [vec![condition.describe()], describe_obstacles(live)].concat().join("; ");
    Some(Failure {
        fingerprint: condition.fingerprint(),
        message: format!("{}: {reasons}", live.id),
    })
}
