//! All that a drill needs to know of one workload's rollout. It is worked out once for each change.

use std::iter::zip;
use std::sync::Arc;

use super::rollout::Rollout;
use super::settings::WorkloadUpgrade;
use crate::cluster::effect::Write;
use crate::cluster::snapshot::Snapshot;
use crate::journal::{ComponentStatus, LegNumber, OldAndNewPods, RequestAnnotation, RoundPlan};

#[derive(Default)]
pub struct RolloutSummary {
    pub desired: u32,
    /// What someone else has done to the workload.
    pub interference: Option<String>,
    /// Our annotation on it, of whichever run.
    pub annotation: Option<RequestAnnotation>,
    /// `None` if the workload is gone, or is no longer ours to change.
    pub ours: Option<OwnRollout>,
}

/// See `Rollout` for what these mean.
pub struct OwnRollout {
    pub involved: bool,
    pub requested: bool,
    pub has_request: bool,
    pub converged: bool,
    pub updated: u32,
    pub failure: Option<String>,
    pub outgoing_pods: Option<String>,
    pub rewritten: Option<String>,
    pub original_images_note: Option<String>,
    pub recreate_mix: Option<OldAndNewPods>,
    pub component: Arc<ComponentStatus>,
    pub delete_blocking_pod: Option<Box<Write>>,
}

impl From<&Rollout<'_>> for OwnRollout {
    fn from(it: &Rollout) -> Self {
        Self {
            involved: it.involved,
            requested: it.requested,
            has_request: it.request.is_some(),
            converged: it.converged(),
            updated: it.updated_and_available(),
            failure: it.refused_by_admission().or_else(|| it.missed_deadline()),
            outgoing_pods: it.outgoing_pods().map(|pods| format!("{}: {pods}", it.entry.id)),
            rewritten: it.rewritten(),
            original_images_note: it.original_images_note(),
            recreate_mix: it.recreate_mix(),
            component: it.component().into(),
            delete_blocking_pod: it.delete_blocking_pod().map(Box::new),
        }
    }
}

/// A summary for each of the drill's workloads, in their order.
pub struct RolloutSummaries {
    /// The round, whether it has its inventory yet, and the leg that these were worked out for.
    basis: (u64, bool, Option<LegNumber>),
    pub each: Vec<Arc<RolloutSummary>>,
}

impl RolloutSummaries {
    pub fn of(
        snapshot: &Snapshot,
        entries: &[WorkloadUpgrade],
        plan: &RoundPlan,
        leg: Option<&RequestAnnotation>,
    ) -> Arc<Self> {
        let basis = (plan.number, plan.inventory.is_some(), leg.map(|it| it.step));
        let anew = |entry| Arc::new(RolloutSummary::of(snapshot, entry, plan, leg));
        snapshot.memo.refresh::<Self>(|known| {
            let each = match known.filter(|(it, _)| it.basis == basis) {
                Some((known, changed)) if changed.is_empty() => return known,
                Some((known, changed)) => zip(entries, &known.each)
                    .map(
                        |(entry, it)| {
                            if changed.contains(&entry.id) { anew(entry) } else { it.clone() }
                        },
                    )
                    .collect(),
                None => entries.iter().map(anew).collect(),
            };
            Arc::new(Self { basis, each })
        })
    }
}

impl RolloutSummary {
    fn of(
        snapshot: &Snapshot,
        entry: &WorkloadUpgrade,
        plan: &RoundPlan,
        leg: Option<&RequestAnnotation>,
    ) -> Self {
        let Some(rollout) = Rollout::new(snapshot, entry, plan, leg) else {
            return Self {
                interference: Some(format!("{} was deleted", entry.id)),
                ..Self::default()
            };
        };
        let is_going = rollout.controller.metadata.deletion_timestamp.is_some();
        let going = is_going.then(|| format!("{} was deleted, and awaits a finalizer", entry.id));
        Self {
            desired: rollout.live.desired(),
            interference: going.or(rollout.interference.clone()),
            annotation: RequestAnnotation::on(&rollout.controller.metadata),
            ours: (!is_going && !rollout.taken_over).then(|| (&rollout).into()),
        }
    }
}
