//! Keeps a summary of each workload, so that a change to one does not mean judging thousands.

use std::sync::Arc;

use super::image_rollout::{OwnRollout, RolloutSummary};
use super::settings::WorkloadUpgrade;
use crate::cluster::snapshot::Snapshot;
use crate::health::workloads::WorkloadWithPods;
use crate::journal::{LegNumber, RequestAnnotation, RoundPlan};

pub struct RolloutSummaries {
    /// The round, whether it has its inventory yet, and the leg that these were worked out for.
    basis: (u64, bool, Option<LegNumber>),
    /// In the order of the drill's workloads.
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
        let summarize = |entry: &WorkloadUpgrade| {
            let deleted = || Some(format!("{} was deleted", entry.id));
            Arc::new(match WorkloadWithPods::find(snapshot, &entry.id) {
                Some(live) => RolloutSummary::new(live, entry, plan, leg),
                None => RolloutSummary { interference: deleted(), ..RolloutSummary::default() },
            })
        };
        snapshot.memo.refresh::<Self>(|known| {
            let each = match known.filter(|(summaries, _)| summaries.basis == basis) {
                Some((known, changed)) if changed.is_empty() => return known,
                Some((known, changed)) => {
                    let refresh = |(entry, old): (&WorkloadUpgrade, &Arc<RolloutSummary>)| {
                        if changed.contains(&entry.id) { summarize(entry) } else { old.clone() }
                    };
                    entries.iter().zip(&known.each).map(refresh).collect()
                }
                None => entries.iter().map(summarize).collect(),
            };
            Arc::new(Self { basis, each })
        })
    }

    /// The workloads that we may still change.
    pub fn ours(&self) -> impl DoubleEndedIterator<Item = &OwnRollout> {
        self.each.iter().filter_map(|summary| summary.ours.as_ref())
    }
}
