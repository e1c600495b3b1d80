//! All that a drill needs to know of one workload's rollout. It is worked out once for each change.

use std::iter::zip;
use std::sync::Arc;

use super::image_rollout::ImageRollout;
use super::settings::WorkloadUpgrade;
use crate::cluster::effect::Write;
use crate::cluster::snapshot::Snapshot;
use crate::health::workloads::WorkloadWithPods;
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

/// What `ImageRollout` says of a workload that is still ours to change.
pub struct OwnRollout {
    pub involved: bool,
    pub requested: bool,
    pub has_request: bool,
    pub converged: bool,
    pub updated: u32,
    pub failure: Option<String>,
    pub outgoing_pods: Option<String>,
    pub rewritten_image_note: Option<String>,
    pub original_images_note: Option<String>,
    pub recreate_mix: Option<OldAndNewPods>,
    pub component: Arc<ComponentStatus>,
    pub delete_blocking_pod: Option<Box<Write>>,
}

impl OwnRollout {
    fn new(images: &ImageRollout) -> Self {
        let rollout = &images.rollout;
        Self {
            involved: images.involved,
            requested: images.requested,
            has_request: images.request.is_some(),
            converged: images.has_converged(),
            updated: rollout.count_updated(rollout.live.desired()),
            failure: images.refused_by_admission().or_else(|| images.missed_deadline()),
            outgoing_pods: images
                .outgoing_pods()
                .map(|pods| format!("{}: {pods}", rollout.live.id)),
            rewritten_image_note: images.rewritten_image_note(),
            original_images_note: images.original_images_note(),
            recreate_mix: rollout.recreate_mix(),
            component: images.component().into(),
            delete_blocking_pod: images.delete_blocking_pod().map(Box::new),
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
    /// Works out again only those whose workloads have changed since the last call.
    pub fn refresh(
        snapshot: &Snapshot,
        entries: &[WorkloadUpgrade],
        plan: &RoundPlan,
        leg: Option<&RequestAnnotation>,
    ) -> Arc<Self> {
        let basis = (plan.number, plan.inventory.is_some(), leg.map(|leg| leg.step));
        let summarize = |entry| Arc::new(RolloutSummary::new(snapshot, entry, plan, leg));
        snapshot.memo.refresh::<Self>(|known| {
            let each = match known.filter(|(summaries, _)| summaries.basis == basis) {
                Some((known, changed)) if changed.is_empty() => return known,
                Some((known, changed)) => {
                    let mut each = known.each.clone();
                    for (entry, summary) in zip(entries, &mut each) {
                        if changed.contains(&entry.id) {
                            *summary = summarize(entry);
                        }
                    }
                    each
                }
                None => entries.iter().map(summarize).collect(),
            };
            Arc::new(Self { basis, each })
        })
    }
}

impl RolloutSummary {
    fn new(
        snapshot: &Snapshot,
        entry: &WorkloadUpgrade,
        plan: &RoundPlan,
        leg: Option<&RequestAnnotation>,
    ) -> Self {
        let Some(live) = WorkloadWithPods::find(snapshot, &entry.id) else {
            return Self {
                interference: Some(format!("{} was deleted", entry.id)),
                ..Self::default()
            };
        };
        let images = ImageRollout::new(live, entry, plan, leg);
        let is_ours = live.controller.metadata.deletion_timestamp.is_none()
            && images.foreign_change().is_none_or(|change| change.undone);
        Self {
            desired: live.desired(),
            interference: images.interference(plan),
            annotation: RequestAnnotation::on(&live.controller.metadata),
            ours: is_ours.then(|| OwnRollout::new(&images)),
        }
    }
}
