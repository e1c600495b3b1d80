//! What goes wrong on purpose. To add a fault, write a file that implements `Fault`, and list it here.

mod command;
mod configured;
mod delete_pod;
mod fault;
mod freeze;
mod isolate;
mod kill;
mod labels;
mod node_command;
pub mod node_pod;
mod node_script;
pub mod observe;
pub mod preflight;
pub mod reboot;
pub mod recent;
mod recovery;
mod schedule;
mod schedule_settings;
pub mod step;
mod stop_kubelet;
mod victim_pod;
mod victims;

pub use self::configured::*;
pub use self::fault::*;
pub use self::labels::{FaultLabels, describe_nearest_fault};
pub use self::node_command::FaultPrograms;
pub use self::schedule::*;
pub use self::schedule_settings::*;
pub use self::victim_pod::PodSelector;
pub use self::victims::*;

pub static FAULTS: &[&FaultKind] = &[
    &reboot::KIND,
    &freeze::KIND,
    &kill::KIND,
    &isolate::KIND,
    &stop_kubelet::KIND,
    &delete_pod::KIND,
    &command::KIND,
];

pub fn kind_named(name: &str) -> Option<&'static FaultKind> {
    FAULTS.iter().copied().find(|kind| kind.name == name)
}
