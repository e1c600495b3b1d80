//! What goes wrong on purpose. To add a fault, write a file that implements `Fault`, and list it here.

mod command;
mod configured;
mod delete_pod;
mod fault;
mod freeze;
mod isolate;
mod kill;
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
mod target;

pub use self::configured::*;
pub use self::fault::*;
pub use self::node_command::FaultPrograms;
pub use self::schedule::*;
pub use self::schedule_settings::*;
pub use self::target::*;

pub static FAULTS: &[&FaultKind] = &[
    &reboot::KIND,
    &freeze::KIND,
    &kill::KIND,
    &isolate::KIND,
    &stop_kubelet::KIND,
    &delete_pod::KIND,
    &command::KIND,
];

/// The kind that the journal means by this name.
pub fn kind_named(name: &str) -> Option<&'static FaultKind> {
    FAULTS.iter().copied().find(|kind| kind.name == name)
}

/// The kinds that a drill file lists under `faults`.
pub fn listed_kinds() -> impl Iterator<Item = &'static FaultKind> + Clone {
    FAULTS.iter().copied().filter(|kind| kind.section.is_none())
}

/// The kinds that have a section of their own in the drill file and in reports.
pub fn sections() -> impl Iterator<Item = (&'static FaultKind, &'static OwnSection)> + Clone {
    FAULTS.iter().filter_map(|kind| Some((*kind, kind.section.as_ref()?)))
}

/// The key under which the drill file and the reports have this kind.
pub fn key_of(kind: &str) -> &'static str {
    kind_named(kind).map_or(LIST_KEY, FaultKind::key)
}

/// Every value of `key_of`.
pub fn keys() -> impl Iterator<Item = &'static str> {
    sections().map(|(_, section)| section.key).chain([LIST_KEY])
}

/// How a sentence names one occurrence, such as `reboot of master-1` or `fault freeze on master-1`.
pub fn title(name: &str, place: &str) -> String {
    match sections().any(|(kind, _)| kind.name == name) {
        true => format!("{name} of {place}"),
        false => format!("fault {name} on {place}"),
    }
}
