//! Everything that is shown, as pure functions of a run or of a snapshot.

use crate::state::Run;

mod audit;

mod compare;
mod json;
mod junit;
mod layout;
mod live;
mod log;

mod openshift;
mod page;
mod plan;
mod round_view;
mod summary;
pub(crate) mod wording;

pub use self::audit::AuditReport;
pub use self::compare::compare;
pub use self::junit::junit;
pub use self::live::live;
pub use self::log::log_line;
pub use self::openshift::status::StatusReport;
pub use self::page::live_page;
pub use self::plan::{ClusterDescription, plan, resumption};
pub use self::summary::summary;

/// The files of an output folder that derive from the journal, by name.
pub fn files(run: &Run) -> Vec<(&'static str, String)> {
    vec![
        ("report.json", json::report(run)),
        ("junit.xml", junit(run)),
        ("report.html", page::page(run)),
        ("e2e-events.json", openshift::ci::events(run)),
        ("backend-disruption.json", openshift::ci::disruption(run)),
    ]
}
