//! A tracked workload, judged by the template that each of its pods comes from.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::template::TemplateDifference;
use super::{WorkloadBaseline, workload_baselines};
use crate::cluster::effect::Write;
use crate::cluster::objects::{Pod, WorkloadChange, WorkloadKind};
use crate::cluster::snapshot::{Snapshot, Source};
use crate::common::text::join_first;
use crate::health::workloads::{RolloutLag, WORKLOAD, WorkloadWithPods};
use crate::journal::{ComponentStatus, OldAndNewPods, PendingReason, Progress, Round};
use crate::targets::obstacles::{Failure, progress_deadline_error};
use crate::targets::rollout::{PodAge, Rollout, total_pods};

/// A part of a request.
#[derive(Default, Serialize, Deserialize)]
pub struct TemplatesToLeave {
    /// By workload, the hash of a template that differs from the original only in its triggers, and that
    /// the request has to change. Such a template does not show by itself which side it is on.
    #[serde(default, rename = "templatesToLeave", skip_serializing_if = "BTreeMap::is_empty")]
    pub hashes: BTreeMap<String, String>,
}

pub struct TrackedWorkload<'a> {
    pub baseline: &'a WorkloadBaseline,
    round: &'a Round,
    /// `None` if the workload does not exist, or has not been read.
    rollout: Option<Rollout<'a>>,
    is_read: bool,
    difference: TemplateDifference,
    /// Whether the stored template is the upgrade's.
    is_upgraded: bool,
}

/// Whether the pod is one that the upgrade has given a tracked workload.
pub fn is_new_pod(snapshot: &Snapshot, round: &Round, pod: &Pod) -> bool {
    let id = pod.workload_id();
    let mut changed = workload_baselines(&round.plan).iter().filter(|baseline| {
        Some(&baseline.id) == id.as_ref() && baseline.change != WorkloadChange::Unchanged
    });
    changed.any(|baseline| {
        let workload = TrackedWorkload::new(baseline, snapshot, round);
        let rule = |live| baseline.new_pod_rule(live, workload.is_upgraded, round.is_going_back());
        workload.live().is_some_and(|live| rule(live)(pod))
    })
}

impl WorkloadBaseline {
    fn compare_template(&self, live: WorkloadWithPods) -> TemplateDifference {
        match &self.template_parts {
            _ if live.controller.spec.template.hash == self.template => TemplateDifference::None,
            Some(parts) => parts.compare(live),
            None => TemplateDifference::Upgraded,
        }
    }

    /// For a template that differs only in its triggers. That is all that some upgrades change.
    fn are_triggers_the_upgrades(&self, live: WorkloadWithPods, round: &Round) -> bool {
        let Some((leg, parts)) = round.last_request_leg().zip(self.template_parts.as_ref()) else {
            return false;
        };
        let to_leave = &leg.request.target_state.get::<TemplatesToLeave>().hashes;
        if to_leave.get(&self.id.to_string()) == Some(&live.controller.spec.template.hash) {
            return round.is_going_back();
        }
        // A program that still runs may be about to make its real change.
        let is_all = match &leg.program {
            Some(program) => program.end.is_some(),
            None => parts.has_new_hash(live),
        };
        !round.is_going_back() && (is_all || parts.has_new_own_trigger(live))
    }

    /// The tracker's rule for which pods are the upgrade's.
    fn new_pod_rule<'a>(
        &'a self,
        live: WorkloadWithPods<'a>,
        is_upgraded: bool,
        is_going_back: bool,
    ) -> impl Fn(&Pod) -> bool {
        let is_untouched = live.controller.spec.template.hash == self.template;
        let parts = self.template_parts.as_ref().filter(|_| !is_untouched);
        let current_revision = parts.and_then(|_| live.current_revision());
        move |Pod { summary: pod, .. }| match parts {
            _ if pod.revision == self.revision => false,
            None => true,
            Some(_) if current_revision == Some(&pod.revision) => is_upgraded,
            Some(parts) if !parts.are_original_pod_images(&pod.images) => true,
            Some(parts) if is_upgraded => !parts.has_new_images(live),
            // Such a pod blocks the rollback, whichever template it is from.
            Some(_) => is_going_back && live.id.kind == WorkloadKind::StatefulSet && !pod.ready,
        }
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
        let difference =
            live.map_or(TemplateDifference::Upgraded, |live| baseline.compare_template(live));
        let is_upgraded = match live.filter(|_| difference == TemplateDifference::OnlyTriggers) {
            Some(live) => baseline.are_triggers_the_upgrades(live, round),
            None => difference == TemplateDifference::Upgraded,
        };
        let rollout = live.map(|live| {
            let is_new = baseline.new_pod_rule(live, is_upgraded, round.is_going_back());
            Rollout::new(live, &baseline.terminating_pods, is_new)
        });
        let is_read = live.is_some() || snapshot.has_read(&Source::workload(&baseline.id));
        Self { baseline, round, rollout, is_read, difference, is_upgraded }
    }

    /// Its entry in the `TemplatesToLeave` of the next request, which goes the other way.
    pub fn template_to_leave(&self) -> Option<(String, String)> {
        let wants_upgraded = self.round.is_last_leg_an_upgrade();
        let is_unclear = self.difference == TemplateDifference::OnlyTriggers;
        let live = self.live().filter(|_| is_unclear && self.is_upgraded == wants_upgraded)?;
        Some((self.baseline.id.to_string(), live.controller.spec.template.hash.clone()))
    }

    /// Whether it has no replicas because the upgrade that stands asks for none.
    pub fn is_switched_off(&self) -> bool {
        self.baseline.scales_to_zero && !self.round.is_going_back() && self.has_no_replicas()
    }

    fn has_no_replicas(&self) -> bool {
        self.live().is_some_and(|live| live.desired() == 0)
    }

    /// How its spec falls short of the new chart's.
    fn describe_missing_change(&self) -> Option<&'static str> {
        let live = self.live()?;
        if self.baseline.generation_before_change == Some(live.controller.metadata.generation) {
            Some("it has not been changed yet")
        } else {
            (self.baseline.gets_first_pods && live.desired() == 0).then_some("it is scaled to zero")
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

    /// Whether its spec is as it was, whatever its pods are doing.
    pub fn has_original_spec(&self) -> bool {
        match self.baseline.change {
            _ if self.baseline.scales_to_zero && self.has_no_replicas() => false,
            WorkloadChange::Changed => !self.is_upgraded,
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
        // A workload may be at zero only for a moment, unless it is new or the program has ended.
        let leg = self.round.last_request_leg().filter(|_| !self.round.is_going_back());
        let stays_at_zero = self.baseline.change != WorkloadChange::Changed
            || leg.is_some_and(|leg| leg.program_outcome().is_some());
        let total = match self.live() {
            Some(live) if live.desired() > 0 => live.desired(),
            Some(live) if stays_at_zero && live.controller.status_is_current() => 0,
            _ => self.baseline.replicas,
        };
        let updated = self.rollout.as_ref().map_or(0, |rollout| {
            let updated = rollout.count_updated(total);
            // Where the images stay, a pod that someone restarted before the upgrade looks like a new one.
            let parts = self.baseline.template_parts.as_ref().filter(|_| self.is_upgraded);
            if parts.is_some_and(|parts| !parts.has_new_images(rollout.live)) {
                updated.min(rollout.count_ready_of_stored_template())
            } else {
                updated
            }
        });
        let total = total_pods(self.baseline.id.kind, updated, total, self.baseline.replicas);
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
            _ if outgoing > 0 => Some(format!("{outgoing} {adjective} pods still run")),
            _ if self.is_switched_off() => {
                let left = self.count_running(PodAge::Old) + self.count_running(PodAge::New);
                (left > 0).then(|| format!("{left} pods still run"))
            }
            _ if !self.round.is_going_back() => self.describe_missing_change().map(str::to_owned),
            _ if self.has_original_spec() => None,
            _ if self.baseline.scales_to_zero && self.has_no_replicas() => {
                Some("it is still scaled to zero".to_owned())
            }
            _ => Some("its pod template is not back".to_owned()),
        }
    }

    /// Why a leg that was complete is not settled. The inventory covers the health of the workloads
    /// that had pods all along.
    pub fn unsettled_reason(&self) -> Option<String> {
        let is_new = self.baseline.replicas == 0
            || !matches!(self.baseline.change, WorkloadChange::Changed | WorkloadChange::Unchanged);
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
        let is_back = self.round.is_going_back() && !self.is_upgraded;
        self.rollout.as_ref().filter(|_| is_back)?.blocking_pod_delete()
    }

    /// `Recreate` promises nothing while another strategy is in force, nor of the mix that one leaves.
    pub fn recreate_pod_mix(&self) -> Option<OldAndNewPods> {
        let baseline = self.baseline;
        let live = self.live().filter(|_| baseline.change == WorkloadChange::Changed)?;
        let mixes = self.round.pod_mixes.get(&baseline.id.to_string());
        let last = mixes.and_then(|mixes| mixes.last()).map(|mix| mix.value);
        let away = OldAndNewPods { other_strategy: true, ..OldAndNewPods::default() };
        if !live.controller.spec.strategy.recreates() {
            return (last.is_some() || baseline.recreates == Some(true)).then_some(away);
        }
        // `Recreate` keeps any two revisions apart, whoever changed the template.
        let is_new = |pod: &Pod| pod.summary.revision != baseline.revision;
        let by_revision = Rollout::new(live, &baseline.terminating_pods, is_new);
        let mut mix = by_revision.pod_mix_under_recreate()?;
        mix.original |= by_revision.runs_several_revisions();
        let is_in_force = match last {
            None => baseline.recreates != Some(false),
            Some(last) if last.other_strategy => {
                live.controller.status_is_current() && !(mix.original && mix.updated)
            }
            Some(_) => true,
        };
        Some(if is_in_force { mix } else { away })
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
            updating: has_begun
                && component.pending.is_some()
                && self.describe_missing_change().is_none(),
            ..component
        }
    }
}
