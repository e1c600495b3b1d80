//! What a drill upgrades. To add a target, implement `Target` and list it here.

pub mod command;
mod dry_run;
pub mod helm;
pub mod kubernetes;
mod obstacles;
pub mod patch;
mod programs;
pub mod release;
mod rollout;
mod scope;
mod status;
mod target;
pub mod track;
pub mod workloads;

use std::collections::BTreeSet;

pub use self::dry_run::*;
pub use self::programs::*;
pub use self::scope::*;
pub use self::status::*;
pub use self::target::*;
use crate::journal::RoundPlan;

pub static TARGETS: &[&TargetKind] = &[
    &release::KIND,
    &workloads::KIND,
    &helm::KIND,
    &patch::KIND,
    &command::KIND,
    &kubernetes::KIND,
];

/// The IDs of the workloads that the round's upgrade changes, whichever its target is.
pub fn changed_workloads(plan: &RoundPlan) -> BTreeSet<String> {
    let tracked = track::changed_workloads(plan).map(ToString::to_string);
    tracked.chain(workloads::upgraded_workloads(plan).cloned()).collect()
}
