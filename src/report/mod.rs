//! Everything that is shown, as pure functions of a run or of a snapshot.

use std::io::{self, Write};

use crate::journal::Run;

mod audit;
mod baseline;
mod compare;
mod drill_status;
mod failure;
mod json;
mod junit;
mod layout;
mod live;
mod log;
mod markdown;
pub mod metrics;
mod openshift;
mod owners;
mod page;
mod plan;
mod reboots;
mod refusal;
mod round_view;
pub mod schedule;
mod summary;
mod time_limit;
mod versions;
mod webhook;
pub(crate) mod wording;

pub use self::audit::AuditReport;
pub use self::baseline::{BaselineComparison, BaselineResult};
pub use self::compare::comparison_table;
pub use self::json::{json, json_of_runs, round_json, write_json};
pub use self::junit::junit;
pub use self::layout::{set_terminal_width, wrap_text};
pub use self::live::live_status_lines;
pub use self::log::log_line;
pub use self::markdown::{markdown, markdown_of_runs};
pub use self::openshift::job::prow_job_files;
pub use self::openshift::status::StatusReport;
pub use self::page::live_page;
pub use self::plan::{ClusterDescription, describe_plan, describe_resumption};
pub use self::refusal::{read_refusal, run_for_refusal};
pub use self::schedule::SCHEDULE_FILE;
pub use self::summary::{Detail, round_summary, summary};
pub use self::webhook::webhook_bodies;

type WriteReport = fn(&Run, &mut dyn Write) -> io::Result<()>;

/// The files that every output folder has. They derive from the journal.
pub const FILES: [(&str, WriteReport); 5] = [
    ("report.json", write_json),
    ("junit.xml", |run, to| to.write_all(junit(run).as_bytes())),
    ("report.html", |run, to| to.write_all(page::report_html(run).as_bytes())),
    ("e2e-events.json", openshift::intervals::write_events),
    ("backend-disruption.json", openshift::disruption::write_disruptions),
];

/// Those files and the schedule, by name.
pub fn render_files(run: &Run) -> Vec<(&'static str, String)> {
    let mut files =
        Vec::from(FILES.map(|(name, write)| (name, layout::write_to_string(|to| write(run, to)))));
    files.extend(schedule::schedule_of_run(run).map(|text| (SCHEDULE_FILE, text)));
    files
}
