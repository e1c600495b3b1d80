//! What a drill upgrades. To add a target, implement `Target` and list it here.

pub mod release;
mod status;
mod target;
pub mod workloads;

pub use self::status::*;
pub use self::target::*;

pub static TARGETS: &[&TargetKind] = &[&release::KIND, &workloads::KIND];
