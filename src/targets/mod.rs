//! What a drill upgrades. To add a target, implement `Target` and list it here.

pub mod command;
pub mod helm;
pub mod no_upgrade;
pub mod patch;
mod programs;
pub mod release;
mod status;
mod target;
pub mod track;
pub mod workloads;

pub use self::programs::*;
pub use self::status::*;
pub use self::target::*;

pub static TARGETS: &[&TargetKind] =
    &[&release::KIND, &workloads::KIND, &helm::KIND, &patch::KIND, &command::KIND];
