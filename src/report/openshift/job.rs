//! What Sippy and Prow look for in a job's `--junit-dir`.

use super::{disruption, intervals};
use crate::journal::{CheckResult, Run, Verdict};
use crate::report::junit::VERDICT_CASE;
use crate::report::{junit, layout, page};

/// Sippy imports only the suites that it knows.
const SUITE: &str = "Cluster upgrade";

/// Sippy takes any case without a `<failure>` for a pass, and one name with both results for a flake.
/// So each check is there once, with its worst result, and an inconclusive one has failed.
fn sippy_junit(run: &Run) -> String {
    let mut worst = Vec::<&CheckResult>::new();
    for check in run.rounds.iter().flat_map(|round| &round.checks).chain(&run.final_check) {
        match worst.iter_mut().find(|known| known.name == check.name) {
            Some(earlier) if check.result > earlier.result => *earlier = check,
            Some(_) => {}
            None => worst.push(check),
        }
    }
    let case = |name: &str, result: Verdict, message: &str| match result {
        Verdict::Pass | Verdict::Fail => junit::test_case(name, result, message),
        other => junit::test_case(name, Verdict::Fail, &format!("{other}: {message}")),
    };
    let mut suite = junit::test_suite(run, SUITE);
    suite.add_test_case(case(VERDICT_CASE, run.verdict(), &run.verdict_reason()));
    suite.add_test_cases(worst.iter().map(|check| case(&check.name, check.result, &check.message)));
    junit::xml_document(SUITE, [suite])
}

/// The names have the run's start in them, since one job may also run `openshift-tests`.
pub fn prow_job_files(run: &Run) -> Vec<(String, String)> {
    let start = run.started.strftime("%Y%m%d-%H%M%S");
    let timeline = layout::write_to_string(|to| intervals::write_timeline(run, to));
    let disruptions = layout::write_to_string(|to| disruption::write_disruptions(run, to));
    vec![
        (format!("junit_upgrade_{start}.xml"), sippy_junit(run)),
        (format!("e2e-events_{start}.json"), timeline.clone()),
        (format!("e2e-timelines_spyglass_{start}.json"), timeline),
        (format!("e2e-timelines_spyglass_{start}.html"), page::report_html(run)),
        (format!("backend-disruption_{start}.json"), disruptions),
    ]
}
