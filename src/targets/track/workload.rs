//! A tracked workload, judged by the template that each of its pods comes from.

use super::WorkloadBaseline;
use crate::cluster::effect::Write;
use crate::cluster::objects::{Pod, WorkloadChange};
use crate::cluster::snapshot::{Snapshot, Source};
use crate::common::text::join_first;
use crate::health::workloads::{RolloutLag, WORKLOAD, WorkloadWithPods};
use crate::journal::{ComponentStatus, OldAndNewPods, PendingReason, Progress, Round};
use crate::targets::obstacles::{Failure, progress_deadline_error};
use crate::targets::rollout::{PodAge, Rollout};

pub struct TrackedWorkload<'a> {
    pub baseline: &'a WorkloadBaseline,
    round: &'a Round,
    /// `None` if the workload does not exist, or has not been read.
    rollout: Option<Rollout<'a>>,
    is_read: bool,
}

impl WorkloadBaseline {
    /// The tracker's rule for which pods are the upgrade's.
    pub(super) fn is_new_pod(&self, pod: &Pod) -> bool {
        pod.summary.revision != self.revision
    }

    pub(super) fn describe_lag(&self, live: WorkloadWithPods) -> Option<String> {
        Some(match live.rollout_lag(self.counted)? {
            // Here "updated" would be taken for the entry's expression.
            RolloutLag::TooFewUpdated { updated, desired } => {
                format!("{updated} of {desired} pods are from its template")
            }
            lag => lag.to_string(),
        })
    }
}

impl<'a> TrackedWorkload<'a> {
    pub fn new(baseline: &'a WorkloadBaseline, snapshot: &'a Snapshot, round: &'a Round) -> Self {
        let live = WorkloadWithPods::find(snapshot, &baseline.id);
        Self {
            baseline,
            round,
            rollout: live.map(|live| Rollout::new(live, |pod| baseline.is_new_pod(pod))),
            is_read: live.is_some() || snapshot.has_read(&Source::workload(&baseline.id)),
        }
    }

    fn live(&self) -> Option<WorkloadWithPods<'a>> {
        self.rollout.as_ref().map(|rollout| rollout.live)
    }

    fn count_running(&self, age: PodAge) -> u32 {
        self.rollout.as_ref().map_or(0, |rollout| rollout.count_running(age))
    }

    fn should_exist(&self) -> bool {
        match self.baseline.change {
            WorkloadChange::Added => !self.round.is_going_back(),
            WorkloadChange::Dropped => self.round.is_going_back(),
            _ => true,
        }
    }

    fn has_original_template(&self) -> bool {
        self.live().is_some_and(|live| live.controller.spec.template.hash == self.baseline.template)
    }

    /// Whether its spec is as it was, whatever its pods are doing.
    pub fn has_original_spec(&self) -> bool {
        match self.baseline.change {
            WorkloadChange::Changed => self.has_original_template(),
            // It is made again from the manifest, without what others had added to its template.
            WorkloadChange::Dropped => self.rollout.is_some(),
            WorkloadChange::Added => self.rollout.is_none(),
            WorkloadChange::Unchanged | WorkloadChange::AddedAndKept => true,
        }
    }

    /// How it is no longer the object that the round began with.
    fn describe_loss(&self) -> Option<&'static str> {
        let had = self.round.plan.inventory_of_kind(WORKLOAD).get(&self.baseline.id.to_string());
        let had = had.filter(|_| self.is_read)?;
        self.live().map_or(Some("was deleted"), |live| live.describe_loss(Some(had)))
    }

    pub fn was_dropped(&self) -> bool {
        self.baseline.change == WorkloadChange::Dropped && self.describe_loss().is_some()
    }

    /// What keeps it from ever converging, and is not the upgrade's doing.
    pub fn interference(&self) -> Option<String> {
        let paused =
            self.live().filter(|live| live.controller.spec.paused && self.baseline.replicas > 0);
        let loss = self.describe_loss().filter(|_| !self.was_dropped());
        Some(format!("{} {}", self.baseline.id, loss.or(paused.map(|_| "was paused"))?))
    }

    pub fn progress(&self) -> Option<Progress> {
        let total = match self.live().map(WorkloadWithPods::desired) {
            Some(desired @ 1..) => desired,
            _ => self.baseline.replicas,
        };
        let updated = self.rollout.as_ref().map_or(0, |rollout| rollout.count_updated(total));
        self.baseline.counted.then_some(Progress { updated, total })
    }

    /// Why it is not at the leg's goal, whatever its health.
    fn describe_gap_to_goal(&self) -> Option<String> {
        let WorkloadBaseline { change, counted, .. } = *self.baseline;
        let (age, adjective) =
            if self.round.is_going_back() { (PodAge::New, "new") } else { (PodAge::Old, "old") };
        let replaces_pods =
            change == WorkloadChange::Changed && (counted || self.round.is_going_back());
        let outgoing = if replaces_pods { self.count_running(age) } else { 0 };
        match (self.rollout.is_some(), self.should_exist()) {
            _ if !self.is_read => Some("it has not been read yet".to_owned()),
            (true, false) => Some("it still exists".to_owned()),
            (false, true)
                if change == WorkloadChange::AddedAndKept && self.round.is_going_back() =>
            {
                None
            }
            (false, true) => Some("it does not exist".to_owned()),
            _ => (outgoing > 0).then(|| format!("{outgoing} {adjective} pods still run")),
        }
    }

    /// Why a leg that was complete is not settled. The inventory covers the health of the workloads
    /// that were there all along.
    pub fn unsettled_reason(&self) -> Option<String> {
        let is_new =
            !matches!(self.baseline.change, WorkloadChange::Changed | WorkloadChange::Unchanged);
        let serving = self.round.serving_pods.get(&self.baseline.id.to_string()).copied();
        let unhealthy =
            || self.live().filter(|live| is_new && live.desired() > 0)?.health_problem(serving);
        Some(format!("{}: {}", self.baseline.id, self.describe_gap_to_goal().or_else(unhealthy)?))
    }

    /// Also says whether the failure is of the current leg. In a rollback, it is still the upgrade's
    /// while the upgrade's spec stands.
    pub fn deadline_failure(&self) -> Option<(Failure, bool)> {
        let live = self.live()?;
        let has_leg_spec = !self.round.is_going_back() || self.has_original_spec();
        Some((progress_deadline_error(live)?, has_leg_spec && live.controller.status_is_current()))
    }

    pub fn blocking_pod_deletion(&self) -> Option<Write> {
        let is_back = self.round.is_going_back() && self.has_original_template();
        self.rollout.as_ref().filter(|_| is_back)?.blocking_pod_delete()
    }

    /// `Recreate` promises nothing of a rollout that runs under another strategy in one direction.
    pub fn recreate_pod_mix(&self) -> Option<OldAndNewPods> {
        if self.baseline.change != WorkloadChange::Changed || self.baseline.recreates == Some(false)
        {
            return None;
        }
        // The rollback brings `Recreate` back, so only the journal knows that it was away.
        let mut earlier =
            self.round.pod_mixes.get(&self.baseline.id.to_string()).into_iter().flatten();
        let was_away = earlier.next_back().is_some_and(|mix| mix.value.other_strategy);
        let mix = self.rollout.as_ref()?.pod_mix_under_recreate().filter(|_| !was_away);
        let away = OldAndNewPods { other_strategy: true, ..OldAndNewPods::default() };
        mix.or(self.baseline.recreates.map(|_| away))
    }

    pub fn component(&self) -> ComponentStatus {
        let mut component = match self.rollout.as_ref().filter(|_| self.should_exist()) {
            Some(rollout) => {
                let mut component = rollout.component(self.baseline.describe_lag(rollout.live));
                component.available = component.available.filter(|_| rollout.live.desired() > 0);
                component
            }
            None => ComponentStatus {
                name: self.baseline.id.to_string(),
                counted: true,
                degraded: Some(false),
                progressing: Some(false),
                ..ComponentStatus::default()
            },
        };
        if let Some(why) = self.describe_gap_to_goal() {
            component.pending = Some(PendingReason::Behind(vec![why]));
        }
        let images = self.live().map(|live| live.controller.spec.template.spec.images());
        let has_begun = self.baseline.change != WorkloadChange::Unchanged
            && self.round.last_request_leg().is_some()
            && self.has_original_spec() == self.round.is_going_back();
        ComponentStatus {
            version: images.map(|images| join_first(images.values(), 3, ", ")),
            updated: self.count_running(PodAge::Old) == 0
                && self.progress().is_some_and(|progress| progress.updated == progress.total),
            updating: has_begun && component.pending.is_some(),
            ..component
        }
    }
}
