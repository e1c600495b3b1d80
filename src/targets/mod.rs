//! What a drill upgrades. To add a target, implement `Target` and list it here.

pub mod command;
pub mod helm;
pub mod patch;
mod programs;
pub mod release;
mod status;
mod target;
pub mod track;
pub mod workloads;

use std::any::Any;
use std::collections::BTreeSet;

pub use self::programs::*;
pub use self::status::*;
pub use self::target::*;
use crate::journal::RoundPlan;

pub static TARGETS: &[&TargetKind] =
    &[&release::KIND, &workloads::KIND, &helm::KIND, &patch::KIND, &command::KIND];

/// The target's `track`, if it has that key.
pub fn tracker_of(target: &dyn Target) -> Option<&track::Tracker> {
    let target: &dyn Any = target;
    let of_helm = target.downcast_ref::<helm::HelmTarget>().map(|helm| &helm.track);
    let of_patch = target.downcast_ref::<patch::PatchTarget>().map(|patch| &patch.track);
    let of_command = target.downcast_ref::<command::CommandTarget>().map(|command| &command.track);
    of_helm.or(of_patch).or(of_command)
}

/// The IDs of the workloads that the round's upgrade changes, whichever its target is.
pub fn changed_workloads(plan: &RoundPlan) -> BTreeSet<String> {
    let tracked = track::changed_workloads(plan).map(ToString::to_string);
    tracked.chain(workloads::upgraded_workloads(plan).cloned()).collect()
}
