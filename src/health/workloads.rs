//! The health of a workload. Its pods outrank its status, which a controller that is down leaves as it was.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use jiff::Timestamp;

use crate::cluster::objects::{Pod, WorkloadId, WorkloadKind, WorkloadObject};
use crate::cluster::snapshot::{PodGroup, Snapshot, Source};
use crate::common::time::{between, format_duration};
use crate::journal::{HealthProblem, Inventory, InventoryEntry, ObjectProblem};

/// The inventory's name for this kind of object.
pub const WORKLOAD: &str = "workload";

/// How long a new pod may take to be ready, unless `progressDeadlineSeconds` says otherwise.
const POD_START_TIMEOUT: Duration = Duration::from_secs(600);

/// A Deployment, StatefulSet or DaemonSet, with its pods.
#[derive(Clone, Copy)]
pub struct WorkloadWithPods<'a> {
    pub snapshot: &'a Snapshot,
    pub id: &'a WorkloadId,
    pub controller: &'a WorkloadObject,
}

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum RolloutLag {
    #[error("its controller has not seen the latest change")]
    ChangeUnseen,
    #[error("{updated} of {desired} pods are updated")]
    TooFewUpdated { updated: u32, desired: u32 },
    #[error("{0} old pods remain")]
    OldPodsRemain(u32),
    #[error("{available} of {desired} pods are available")]
    TooFewAvailable { available: u32, desired: u32 },
    #[error("revision {0} is not current yet")]
    RevisionNotCurrent(String),
}

pub fn count_pods<'a>(groups: impl Iterator<Item = PodGroup<'a>>) -> u32 {
    groups.map(PodGroup::count).fold(0, u32::saturating_add)
}

/// The workloads that have been read and exist.
pub fn all(snapshot: &Snapshot) -> impl Iterator<Item = WorkloadWithPods<'_>> {
    snapshot.workloads().map(|(id, controller)| WorkloadWithPods { snapshot, id, controller })
}

pub fn problems(
    snapshot: &Snapshot,
    inventory: &Inventory,
    serving: &BTreeMap<String, u32>,
) -> Vec<HealthProblem> {
    let live: BTreeMap<_, _> = all(snapshot).map(|live| (live.id.to_string(), live)).collect();
    let problems = inventory.of_kind(WORKLOAD).iter().filter_map(|(id, had)| {
        let now = live.get(id);
        let loss =
            ObjectProblem::if_lost(WORKLOAD, id, had, now.map(|live| &live.controller.metadata));
        loss.or_else(|| {
            let message = format!("{id}: {}", now?.health_problem(serving.get(id).copied())?);
            let problem =
                ObjectProblem { kind: WORKLOAD, name: id.clone(), message, ..<_>::default() };
            Some(HealthProblem::Object(problem))
        })
    });
    problems.collect()
}

impl<'a> WorkloadWithPods<'a> {
    pub fn find(snapshot: &'a Snapshot, id: &'a WorkloadId) -> Option<Self> {
        Some(Self { snapshot, id, controller: snapshot.first_object(&Source::workload(id))? })
    }

    pub fn desired(self) -> u32 {
        self.controller.desired_pods(self.id.kind)
    }

    pub fn pod_source(self) -> Source {
        Source::workload_pods(self.id, &self.controller.spec.selector)
    }

    /// Its own pods that are neither Succeeded nor Failed. Its selector may match others.
    pub fn running_pods(self) -> impl Iterator<Item = PodGroup<'a>> {
        let id = self.id;
        self.snapshot.pods_by_summary(id).filter(move |group| {
            group.pod.summary.owner.workload() == Some((id.kind, &id.name))
                && group.pod.summary.runs
        })
    }

    /// One of the largest group of its pods that are not terminating.
    pub fn typical_pod(self) -> Option<&'a Pod> {
        let staying = self.running_pods().filter(|group| !group.pod.summary.terminating);
        Some(staying.max_by_key(|group| group.count())?.pod)
    }

    pub fn commonest_revision(self) -> Option<String> {
        Some(self.typical_pod()?.summary.revision.clone())
    }

    pub fn terminating_pod_uids(self) -> BTreeSet<String> {
        let groups = self.running_pods().filter(|group| group.pod.summary.terminating);
        groups.flat_map(PodGroup::pods).map(|pod| pod.metadata.uid.clone()).collect()
    }

    /// Its pods that are not terminating, and are ready or not.
    fn live_pods(self, ready: bool) -> impl Iterator<Item = PodGroup<'a>> {
        self.running_pods()
            .filter(move |group| !group.pod.summary.terminating && group.pod.summary.ready == ready)
    }

    pub fn count_ready(self) -> u32 {
        count_pods(self.live_pods(true))
    }

    fn oldest_unready(self) -> Option<&'a Pod> {
        self.live_pods(false).flat_map(PodGroup::pods).min_by_key(|pod| pod.first_seen)
    }

    pub fn available_by_status(self) -> u32 {
        let status = &self.controller.status;
        // Older StatefulSets do not count available pods.
        match (self.id.kind, self.controller.spec.min_ready_seconds) {
            (WorkloadKind::StatefulSet, 0) => status.ready_replicas,
            _ => status.available_replicas,
        }
    }

    /// How many pods may be away while its controller still calls it available.
    fn max_unavailable(self) -> u32 {
        match self.id.kind {
            WorkloadKind::Deployment => {
                self.controller.spec.strategy.max_unavailable(self.desired())
            }
            WorkloadKind::StatefulSet | WorkloadKind::DaemonSet => 0,
        }
    }

    /// How many pods it has kept ready so far, given the `earlier` count. A scale-down lowers that at
    /// once, and a scale-up raises it pod by pod.
    pub fn expected_ready_count(self, earlier: Option<u32>) -> Option<u32> {
        let ready = self.count_ready();
        let desired = self.desired();
        match earlier {
            None => (ready >= desired).then_some(desired),
            Some(earlier) => Some(earlier.max(ready).min(desired)),
        }
    }

    /// Why it is not well. Beyond `expected_ready_count`, a pod that is still starting is no problem.
    pub fn health_problem(self, serving: Option<u32>) -> Option<String> {
        let ready = self.count_ready();
        let desired = self.desired();
        let needed = serving.map_or(desired, |serving| {
            serving.min(desired).saturating_sub(self.max_unavailable()).max(1)
        });
        let broken = self.live_pods(false).map(|group| group.pod).find(|pod| {
            // Unschedulable is not broken: a node may still be added.
            pod.summary.was_ready
                || pod.summary.stuck_reason.as_ref().is_some_and(|reason| reason != "Unschedulable")
        });
        let deadline = self.controller.spec.progress_deadline_seconds;
        let to_start =
            deadline.map_or(POD_START_TIMEOUT, |seconds| Duration::from_secs(seconds.into()));
        if self.controller.metadata.deletion_timestamp.is_some() {
            Some("it is being deleted".to_owned())
        } else if desired == 0 {
            Some("it is scaled to zero".to_owned())
        } else if self.controller.spec.paused {
            Some("it is paused".to_owned())
        } else if ready < needed {
            Some(format!("{ready} of {desired} pods are ready"))
        } else if let Some(pod) = broken {
            Some(format!("pod {} is not ready", pod.metadata.name))
        } else {
            let late = |pod: &&Pod| between(pod.first_seen, self.snapshot.now) > to_start;
            let pod = &self.oldest_unready().filter(late)?.metadata.name;
            Some(format!("pod {pod} was not ready within {}", format_duration(to_start)))
        }
    }

    /// How it is no longer the object that the inventory `had`, or soon will not be.
    pub fn describe_loss(self, had: Option<&InventoryEntry>) -> Option<&'static str> {
        let metadata = &self.controller.metadata;
        if had.is_some_and(|had| !had.uid.is_empty() && had.uid != metadata.uid) {
            return Some("was deleted and made anew");
        }
        metadata.deletion_timestamp.map(|_| "was deleted, and awaits a finalizer")
    }

    fn unseen_change(self) -> Option<RolloutLag> {
        (!self.controller.status_is_current()).then_some(RolloutLag::ChangeUnseen)
    }

    fn too_few_updated(self, needed: u32) -> Option<RolloutLag> {
        let updated = self.controller.status.updated_replicas;
        (updated < needed).then(|| RolloutLag::TooFewUpdated { updated, desired: self.desired() })
    }

    fn too_few_available(self, available: u32, needed: u32) -> Option<RolloutLag> {
        (available < needed)
            .then(|| RolloutLag::TooFewAvailable { available, desired: self.desired() })
    }

    /// How many of its pods the controller gives a new template without anyone's help.
    fn count_rolled_unaided(self) -> u32 {
        let strategy = &self.controller.spec.strategy;
        let kept_back =
            if strategy.kind == "OnDelete" { u32::MAX } else { strategy.rolling_update.partition };
        self.desired().saturating_sub(kept_back)
    }

    /// The revision of the stored template, where the status and the pods show it.
    pub fn current_revision(self) -> Option<&'a str> {
        let status = &self.controller.status;
        if !self.controller.status_is_current() {
            return None;
        }
        if !status.update_revision.is_empty() {
            return Some(&status.update_revision);
        }
        let revision = &self.typical_pod()?.summary.revision;
        let mut staying = self.running_pods().filter(|group| !group.pod.summary.terminating);
        let is_rolled_out = status.updated_replicas >= status.replicas.max(self.desired()).max(1);
        let is_only = staying.all(|group| group.pod.summary.revision == *revision);
        (is_rolled_out && is_only).then_some(revision)
    }

    /// What the rollout waits for, by the status alone. `gets_new_pods` says that someone replaces
    /// every pod, even if the strategy does not.
    pub fn lag_by_status(self, gets_new_pods: bool) -> Option<RolloutLag> {
        let status = &self.controller.status;
        let rolls_out = self.controller.spec.strategy.rolls_out_unaided();
        let to_update = if gets_new_pods { self.desired() } else { self.count_rolled_unaided() };
        // Only a Deployment is done when its surplus pods are gone or available, as kubectl has it.
        let existing = if self.id.kind == WorkloadKind::Deployment { status.replicas } else { 0 };
        let old = existing.saturating_sub(status.updated_replicas);
        // `currentRevision` stays behind where an operator replaces a StatefulSet's pods itself.
        let is_behind = rolls_out && status.current_revision != status.update_revision;
        self.unseen_change()
            .or(self.too_few_updated(to_update))
            .or((old > 0).then_some(RolloutLag::OldPodsRemain(old)))
            .or(self.too_few_available(self.available_by_status(), self.desired().max(existing)))
            .or(is_behind.then(|| RolloutLag::RevisionNotCurrent(status.update_revision.clone())))
    }

    /// What the rollout waits for, by the status and by the pods themselves.
    pub fn rollout_lag(self, gets_new_pods: bool) -> Option<RolloutLag> {
        let by_pods = || self.too_few_available(self.count_ready(), self.desired());
        self.lag_by_status(gets_new_pods).or_else(by_pods)
    }

    /// What must still turn out well before a healthy period that ran until `end` can be believed.
    pub fn why_unsettled(self, end: Timestamp) -> Option<String> {
        let desired = self.desired();
        let present = self.count_ready().saturating_add(count_pods(self.live_pods(false)));
        let why = if let Some(pod) = self.oldest_unready().filter(|pod| pod.first_seen <= end) {
            format!("pod {} is not ready", pod.metadata.name)
        } else if present < desired {
            format!("only {present} of {desired} pods exist")
        } else {
            // Pods that a scale-up has added since `end` are not waited for.
            let WorkloadObject { spec, status, .. } = self.controller;
            let to_update =
                if spec.strategy.rolls_out_unaided() { status.replicas.min(desired) } else { 0 };
            let ready = self.count_ready().min(desired);
            let lag = self.unseen_change().or(self.too_few_updated(to_update));
            lag.or(self.too_few_available(self.available_by_status(), ready))?.to_string()
        };
        Some(format!("{}: {why}", self.id))
    }
}
