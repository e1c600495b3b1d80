//! Everything that is shown, as pure functions of a run or of a snapshot.

use crate::state::Run;

mod audit;

mod baseline;
mod compare;
mod drill_status;
mod json;
mod junit;
mod layout;
mod live;
mod log;
pub mod schedule;
mod webhook;

mod openshift;
mod page;
mod plan;
mod round_view;
mod summary;
pub(crate) mod wording;

pub use self::audit::AuditReport;
pub use self::baseline::{BaselineComparison, BaselineResult};
pub use self::compare::compare;
pub use self::json::{report as json, round_json, several_json};
pub use self::junit::junit;
pub use self::live::live;
pub use self::log::log_line;
pub use self::openshift::status::StatusReport;
pub use self::page::live_page;
pub use self::plan::{ClusterDescription, plan, resumption};
pub use self::schedule::SCHEDULE_FILE;
pub use self::summary::{round_summary, summary};
pub use self::webhook::webhook_bodies;

/// The files of an output folder that derive from the journal, by name.
pub fn files(run: &Run) -> Vec<(&'static str, String)> {
    let mut files = vec![
        ("report.json", json::report(run)),
        ("junit.xml", junit(run)),
        ("report.html", page::page(run)),
        ("e2e-events.json", openshift::ci::events(run)),
        ("backend-disruption.json", openshift::ci::disruption(run)),
    ];
    files.extend(schedule::of_run(run).map(|text| (SCHEDULE_FILE, text)));
    files
}
