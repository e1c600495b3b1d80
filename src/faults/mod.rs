//! What goes wrong on purpose. To add a fault, write a file that implements `Fault`, and list it here.

mod fault;
pub mod node_pod;
pub mod observe;
pub mod preflight;
pub mod reboot;
pub mod recent;
mod schedule;
mod schedule_settings;
pub mod step;

pub use self::fault::*;
pub use self::schedule::*;
pub use self::schedule_settings::*;

pub static FAULTS: &[&FaultKind] = &[&reboot::KIND];

/// The kind that the journal means by this name.
pub fn kind_named(name: &str) -> Option<&'static FaultKind> {
    FAULTS.iter().copied().find(|kind| kind.name == name)
}
