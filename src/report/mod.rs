//! Everything that is shown, as pure functions of a run or of a snapshot.

mod ci;
mod json;
mod junit;
mod layout;
mod live;
mod log;
mod spans;
mod summary;
pub(crate) mod words;

pub use self::{junit::junit, live::live, log::log_line, summary::summary};
use crate::drill::state::Run;

/// The files of an output folder that derive from the journal, by name.
pub fn files(run: &Run) -> Vec<(&'static str, String)> {
    vec![
        ("report.json", json::report(run)),
        ("junit.xml", junit(run)),
        ("e2e-events.json", ci::events(run)),
        ("backend-disruption.json", ci::disruption(run)),
    ]
}
