//! What the Helm target stores, and which revisions are the round's own.

use serde::{Deserialize, Serialize};

use crate::journal::{Round, RoundPlan};

/// The target's part of a round's plan. It is part of the stored format.
#[derive(Default, Serialize, Deserialize)]
pub struct HelmPlan {
    #[serde(rename = "earlier")]
    pub first_revision: Option<u64>,
}

/// The revision that the round began from.
pub fn first_revision(plan: &RoundPlan) -> Option<u64> {
    plan.target_state.get::<HelmPlan>().first_revision
}

/// The highest revision that can be ours. Each start of Helm makes one at most.
pub fn highest_own_revision(round: &Round) -> u64 {
    let programs = round.request_legs().filter_map(|leg| leg.program.as_ref());
    let starts = programs.map(|program| u64::from(program.attempt));
    starts.fold(first_revision(&round.plan).unwrap_or_default(), u64::saturating_add)
}
