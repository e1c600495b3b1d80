//! How far one workload has got from its old pods to its new ones. Every target uses this.

use std::collections::BTreeSet;

use super::obstacles::{describe_obstacles, failed_create_event_source};
use crate::cluster::effect::Write;
use crate::cluster::objects::{Pod, WorkloadId, WorkloadKind};
use crate::cluster::snapshot::{PodGroup, Snapshot, Source};
use crate::common::text::{join_first, truncate};
use crate::health::workloads::{WorkloadWithPods, count_pods};
use crate::journal::{ComponentStatus, OldAndNewPods, PendingReason};

/// Whether a pod is from before the upgrade, or was made by it. A rollback does not swap these.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum PodAge {
    Old,
    New,
}

pub struct Rollout<'a> {
    pub live: WorkloadWithPods<'a>,
    groups: Vec<(PodAge, PodGroup<'a>)>,
}

/// What a rollout is judged from: the workload, and its pods once its selector is `known`.
pub fn rollout_sources(id: &WorkloadId, known: &Snapshot) -> impl Iterator<Item = Source> + use<> {
    let pods = WorkloadWithPods::find(known, id).map(WorkloadWithPods::pod_source);
    // A Deployment reports failed pod creation in a condition. The others only post Events.
    let events = (id.kind != WorkloadKind::Deployment).then(|| failed_create_event_source(id));
    [Source::workload(id)].into_iter().chain(pods).chain(events)
}

/// What a workload's progress is a share of. A DaemonSet asks for fewer pods while a node reboots, and
/// that must not bring the rollback's point nearer.
pub fn total_pods(kind: WorkloadKind, updated: u32, desired: u32, at_start: u32) -> u32 {
    if kind == WorkloadKind::DaemonSet && updated < desired {
        desired.max(at_start)
    } else {
        desired
    }
}

impl<'a> Rollout<'a> {
    /// `is_new` is asked about one pod of each group of similar pods. The pods whose UIDs are in
    /// `terminating_before` were going before the round began, and are no part of the rollout.
    pub fn new(
        live: WorkloadWithPods<'a>,
        terminating_before: &BTreeSet<String>,
        is_new: impl Fn(&Pod) -> bool,
    ) -> Self {
        let is_left_over = |group: &PodGroup| {
            group.pod.summary.terminating
                && group.pods().all(|pod| terminating_before.contains(&pod.metadata.uid))
        };
        let age = |pod| if is_new(pod) { PodAge::New } else { PodAge::Old };
        let groups = live.running_pods().filter(|group| !is_left_over(group));
        let groups = groups.map(|group| (age(group.pod), group)).collect();
        Self { live, groups }
    }

    fn pods_of_age(&self, wanted: PodAge) -> impl Iterator<Item = PodGroup<'a>> {
        self.groups.iter().filter(move |(age, _)| *age == wanted).map(|(_, group)| *group)
    }

    pub fn count_running(&self, age: PodAge) -> u32 {
        count_pods(self.pods_of_age(age))
    }

    fn count_ready(&self, age: PodAge) -> u32 {
        let groups = self.pods_of_age(age);
        count_pods(groups.filter(|group| group.pod.summary.ready && !group.pod.summary.terminating))
    }

    /// How many new pods are available, up to `total`.
    pub fn count_updated(&self, total: u32) -> u32 {
        let ready = self.count_ready(PodAge::New).min(total);
        if self.live.controller.spec.min_ready_seconds == 0 {
            return ready;
        }
        // Only the controller knows which pods have been ready for `minReadySeconds`.
        ready.min(self.live.available_by_status().saturating_sub(self.count_ready(PodAge::Old)))
    }

    /// How many ready pods are of the stored template at least, by the controller's count.
    pub fn count_ready_of_stored_template(&self) -> u32 {
        let controller = self.live.controller;
        let staying = self.pods_of_age(PodAge::New).filter(|group| !group.pod.summary.terminating);
        let unready = count_pods(staying.filter(|group| !group.pod.summary.ready));
        let updated =
            if controller.status_is_current() { controller.status.updated_replicas } else { 0 };
        updated.saturating_sub(unready)
    }

    pub fn runs_several_revisions(&self) -> bool {
        let mut pairs = self.groups.array_windows();
        pairs.any(|[(_, one), (_, next)]| one.pod.summary.revision != next.pod.summary.revision)
    }

    /// A StatefulSet waits forever for a broken pod, even one of the revision that it is leaving.
    /// Ask for this only once the workload has its old template back.
    pub fn blocking_pod_delete(&self) -> Option<Write> {
        // Before the controller has seen that, it would make the pod again from the new template.
        if self.live.id.kind != WorkloadKind::StatefulSet
            || !self.live.controller.status_is_current()
        {
            return None;
        }
        let mut pods = self.pods_of_age(PodAge::New).map(|group| group.pod);
        let pod = &pods.find(|pod| !pod.summary.ready && !pod.summary.terminating)?.metadata;
        Some(Write::Delete {
            source: self.live.pod_source(),
            name: pod.name.clone(),
            uid: pod.uid.clone(),
        })
    }

    /// `None` unless the workload's strategy is `Recreate`.
    pub fn pod_mix_under_recreate(&self) -> Option<OldAndNewPods> {
        self.live.controller.spec.strategy.recreates().then(|| OldAndNewPods {
            original: self.count_running(PodAge::Old) > 0,
            updated: self.count_running(PodAge::New) > 0,
            any_ready: self.live.count_ready() > 0,
            other_strategy: false,
        })
    }

    /// The workload's health as a component. The target adds how it stands to the leg's goal.
    pub fn component(&self, waiting_for: Option<String>) -> ComponentStatus {
        let obstacles = describe_obstacles(self.live);
        let degraded = !obstacles.is_empty();
        let reason = if degraded { PendingReason::Degraded } else { PendingReason::Progressing };
        ComponentStatus {
            name: self.live.id.to_string(),
            counted: true,
            available: Some(self.live.count_ready() > 0),
            degraded: Some(degraded),
            progressing: Some(waiting_for.is_some()),
            message: truncate(&join_first(waiting_for.iter().chain(&obstacles), 4, "; ")),
            pending: waiting_for.is_some().then_some(reason),
            ..ComponentStatus::default()
        }
    }
}
