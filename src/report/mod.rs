//! Everything that is shown, as pure functions of a run or of a snapshot.

mod audit;
mod ci;
mod compare;
mod json;
mod junit;
mod layout;
mod live;
mod log;
mod page;
mod plan;
mod spans;
mod status;
mod summary;
pub(crate) mod words;

pub use self::{
    audit::Audit,
    compare::compare,
    junit::junit,
    live::live,
    log::log_line,
    page::live_page,
    plan::{Place, plan, resumption},
    status::Status,
    summary::summary,
};
use crate::drill::state::Run;

/// The files of an output folder that derive from the journal, by name.
pub fn files(run: &Run) -> Vec<(&'static str, String)> {
    vec![
        ("report.json", json::report(run)),
        ("junit.xml", junit(run)),
        ("report.html", page::page(run)),
        ("e2e-events.json", ci::events(run)),
        ("backend-disruption.json", ci::disruption(run)),
    ]
}
