//! A tracked workload, judged by the template that each of its pods comes from.

use super::baseline::WorkloadBaseline;
use crate::cluster::effect::Write;
use crate::cluster::objects::{Condition, PodSummary, WorkloadChange, WorkloadKind};
use crate::cluster::snapshot::{PodGroup, Snapshot, Source};
use crate::common::text::{join_first, truncate};
use crate::health::workloads::{WORKLOAD, WorkloadWithPods};
use crate::journal::{ComponentStatus, Direction, OldAndNewPods, PendingReason, Progress, Round};
use crate::targets::workloads::obstacles::{missed_deadline_condition, obstacles};

#[derive(Clone, Copy)]
pub struct TrackedWorkload<'a> {
    pub baseline: &'a WorkloadBaseline,
    snapshot: &'a Snapshot,
    round: &'a Round,
    live: Option<WorkloadWithPods<'a>>,
    rolling_back: bool,
}

fn count<'a>(groups: impl Iterator<Item = PodGroup<'a>>) -> u32 {
    groups.map(PodGroup::count).fold(0, u32::saturating_add)
}

fn serves(pod: &PodSummary) -> bool {
    pod.ready && !pod.terminating
}

/// What a rollout is waiting for. It does not go by `currentRevision`, which stays behind where an
/// operator replaces a StatefulSet's pods itself.
pub fn unfinished(live: WorkloadWithPods, baseline: &WorkloadBaseline) -> Option<String> {
    let (desired, updated) = (live.desired(), live.controller.status.updated_replicas);
    let ready = count(live.running_pods().filter(|it| serves(&it.pod.summary)));
    let available = ready.min(live.available_by_status());
    if !live.status_is_current() {
        Some("its controller has not seen the latest change".to_owned())
    } else if updated < desired && (baseline.counted || live.rolls_out()) {
        Some(format!("{updated} of {desired} pods are from its template"))
    } else {
        (available < desired).then(|| format!("{available} of {desired} pods are available"))
    }
}

impl<'a> TrackedWorkload<'a> {
    pub fn new(baseline: &'a WorkloadBaseline, snapshot: &'a Snapshot, round: &'a Round) -> Self {
        let rolling_back =
            round.last_request_leg().is_some_and(|it| it.request.direction != Direction::Upgrade);
        let live = WorkloadWithPods::find(snapshot, &baseline.id);
        Self { baseline, snapshot, round, live, rolling_back }
    }

    fn pods(self, new: bool) -> impl Iterator<Item = PodGroup<'a>> {
        let groups = self.live.into_iter().flat_map(WorkloadWithPods::running_pods);
        groups.filter(move |it| (it.pod.summary.revision != self.baseline.revision) == new)
    }

    fn ready(self, new: bool) -> u32 {
        count(self.pods(new).filter(|it| serves(&it.pod.summary)))
    }

    fn is_read(self) -> bool {
        self.snapshot.has_read(&Source::workload(&self.baseline.id))
    }

    fn should_exist(self) -> bool {
        match self.baseline.change {
            WorkloadChange::Added => !self.rolling_back,
            WorkloadChange::Dropped => self.rolling_back,
            _ => true,
        }
    }

    fn has_original_template(self) -> bool {
        self.live.is_some_and(|it| it.controller.spec.template.hash == self.baseline.template)
    }

    /// Whether its spec is as it was, whatever its pods are doing.
    pub fn spec_is_original(self) -> bool {
        match self.baseline.change {
            WorkloadChange::Changed => self.has_original_template(),
            // It is made again from the manifest, without what others had added to its template.
            WorkloadChange::Dropped => self.live.is_some(),
            WorkloadChange::Added => self.live.is_none(),
            WorkloadChange::Unchanged | WorkloadChange::AddedAndKept => true,
        }
    }

    /// How it is no longer the object that the round began with.
    fn loss(self) -> Option<&'static str> {
        let inventory = self.round.plan.inventory.as_ref().filter(|_| self.is_read())?;
        let had = inventory.of_kind(WORKLOAD).get(&self.baseline.id.to_string())?;
        match self.live.map(|it| &it.controller.metadata) {
            None => Some("was deleted"),
            Some(now) if now.uid != had.uid => Some("was deleted and made anew"),
            Some(now) => now.deletion_timestamp.map(|_| "was deleted, and awaits a finalizer"),
        }
    }

    pub fn was_dropped(self) -> bool {
        self.baseline.change == WorkloadChange::Dropped && self.loss().is_some()
    }

    /// What keeps it from ever converging, and is not the upgrade's doing.
    pub fn interference(self) -> Option<String> {
        let paused = self.live.filter(|it| it.controller.spec.paused && self.baseline.replicas > 0);
        let change = self.loss().filter(|_| !self.was_dropped()).or(paused.map(|_| "was paused"))?;
        Some(format!("{} {change}", self.baseline.id))
    }

    pub fn progress(self) -> Option<Progress> {
        let total = match self.live.map(WorkloadWithPods::desired) {
            Some(desired @ 1..) => desired,
            _ => self.baseline.replicas,
        };
        let mut updated = self.ready(true).min(total);
        // Only the controller knows which pods have been ready for `minReadySeconds`.
        if let Some(live) = self.live.filter(|it| it.controller.spec.min_ready_seconds > 0) {
            updated = updated.min(live.available_by_status().saturating_sub(self.ready(false)));
        }
        self.baseline.counted.then_some(Progress { updated, total })
    }

    /// Why it is not at the leg's goal, whatever its health.
    fn why_behind(self) -> Option<String> {
        let outgoing = match self.baseline.change {
            WorkloadChange::Changed if self.baseline.counted || self.rolling_back => {
                count(self.pods(self.rolling_back))
            }
            _ => 0,
        };
        let age = if self.rolling_back { "new" } else { "old" };
        match (self.live.is_some(), self.should_exist()) {
            _ if !self.is_read() => Some("it has not been read yet".to_owned()),
            (true, false) => Some("it still exists".to_owned()),
            (false, true)
                if self.baseline.change == WorkloadChange::AddedAndKept && self.rolling_back =>
            {
                None
            }
            (false, true) => Some("it does not exist".to_owned()),
            _ => (outgoing > 0).then(|| format!("{outgoing} {age} pods still run")),
        }
    }

    /// Why a leg that was complete is not settled. The inventory covers the health of the workloads
    /// that were there all along.
    pub fn unsettled_reason(self) -> Option<String> {
        let is_new =
            !matches!(self.baseline.change, WorkloadChange::Changed | WorkloadChange::Unchanged);
        let serving = self.round.serving_pods.get(&self.baseline.id.to_string()).copied();
        let unhealthy = || self.live.filter(|it| is_new && it.desired() > 0)?.problem(serving);
        Some(format!("{}: {}", self.baseline.id, self.why_behind().or_else(unhealthy)?))
    }

    /// With a fingerprint. In a rollback, the upgrade's failure does not count while its spec stands.
    pub fn failure(self) -> Option<(String, Option<String>)> {
        let live = self.live?;
        let condition = missed_deadline_condition(live.controller)?;
        let counts = live.status_is_current() && (!self.rolling_back || self.spec_is_original());
        let reasons =
            [Condition::describe(condition)].into_iter().chain(obstacles(self.snapshot, live));
        let message = format!("{}: {}", self.baseline.id, Vec::from_iter(reasons).join("; "));
        Some((condition.fingerprint(), counts.then_some(message)))
    }

    /// A StatefulSet waits forever for a broken pod, even one of the revision that it is leaving.
    pub fn delete_blocking_pod(self) -> Option<Write> {
        let (id, live) = (&self.baseline.id, self.live?);
        let is_back = self.rolling_back && self.has_original_template() && live.status_is_current();
        let mut pods = self.pods(true).filter(|_| is_back && id.kind == WorkloadKind::StatefulSet);
        let pod =
            &pods.find(|it| !it.pod.summary.ready && !it.pod.summary.terminating)?.pod.metadata;
        let source = Source::workload_pods(id, &live.controller.spec.selector);
        Some(Write::Delete { source, name: pod.name.clone(), uid: pod.uid.clone() })
    }

    pub fn recreate_mix(self) -> Option<OldAndNewPods> {
        let recreates = self.live?.controller.spec.strategy.kind == "Recreate";
        (recreates && self.baseline.change == WorkloadChange::Changed).then(|| OldAndNewPods {
            original: count(self.pods(false)) > 0,
            updated: count(self.pods(true)) > 0,
            any_ready: self.ready(true).max(self.ready(false)) > 0,
        })
    }

    pub fn component(self) -> ComponentStatus {
        let (behind, live) = (self.why_behind(), self.live.filter(|_| self.should_exist()));
        let rolling = live.and_then(|it| unfinished(it, self.baseline));
        let obstacles = live.map(|it| obstacles(self.snapshot, it)).unwrap_or_default();
        let images = Vec::from_iter(
            self.live.iter().flat_map(|it| it.controller.spec.template.spec.images().into_values()),
        );
        let pending = match (&behind, &rolling) {
            (Some(why), _) => Some(PendingReason::Behind(vec![why.clone()])),
            (None, Some(_)) if obstacles.is_empty() => Some(PendingReason::Progressing),
            (None, Some(_)) => Some(PendingReason::Degraded),
            (None, None) => None,
        };
        let changes = self.baseline.change != WorkloadChange::Unchanged;
        let has_begun = changes
            && self.round.last_request_leg().is_some()
            && self.spec_is_original() == self.rolling_back;
        ComponentStatus {
            name: self.baseline.id.to_string(),
            counted: true,
            version: self.live.map(|_| join_first(&images, 3, ", ")),
            updated: self.baseline.counted
                && count(self.pods(false)) == 0
                && self.progress().is_some_and(|it| it.updated == it.total),
            updating: has_begun && pending.is_some(),
            available: live
                .filter(|it| it.desired() > 0)
                .map(|_| self.ready(true).max(self.ready(false)) > 0),
            degraded: Some(!obstacles.is_empty()),
            progressing: Some(rolling.is_some()),
            message: truncate(&join_first(
                &Vec::from_iter(rolling.into_iter().chain(obstacles)),
                4,
                "; ",
            )),
            pending,
            since: None,
        }
    }
}
