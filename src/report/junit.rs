//! junit.xml: a suite for the run, and one for each round.

use quick_junit::{NonSuccessKind, Report, TestCase, TestCaseStatus, TestSuite};

use super::round_view::{ComponentCondition, ComponentView};
use super::{round_view, versions, wording};
use crate::common::text::{and_more, sanitize};
use crate::common::time::format_time;
use crate::journal::{CheckResult, Run, Verdict};

/// This case fails exactly when the run did not pass, even if the failed check has been pruned.
pub const VERDICT_CASE: &str = "[upheaval] The drill passes";

/// Of a component's unhealthy periods, in its case's output.
const MAX_PERIODS: usize = 100;

pub fn junit(run: &Run) -> String {
    let title = wording::title(run);
    let check_case = |check: &CheckResult| test_case(&check.name, check.result, &check.message);
    let mut whole = test_suite(run, &title);
    whole.add_test_case(test_case(VERDICT_CASE, run.verdict(), &run.verdict_reason()));
    whole.add_test_cases(run.final_check.iter().map(check_case));
    let rounds = round_view::round_views(run).map(|view| {
        let round = view.round;
        let name =
            format!("{title}, round {}: {}", round.plan.number, wording::describe_hop(round));
        let mut suite = test_suite(run, &name);
        suite.set_time(view.length());
        let lists = [
            ("versions", &versions::lines(round, usize::MAX)),
            ("not checked", &round.not_checked),
            ("note", &round.notes),
        ];
        let lines = lists.iter().flat_map(|(label, lines)| {
            lines.iter().map(move |line| format!("{label}: {}\n", sanitize(line)))
        });
        suite.system_out =
            Some(String::from_iter(lines)).filter(|text| !text.is_empty()).map(Into::into);
        suite.add_test_cases(round.checks.iter().map(check_case));
        let counted = view.components().filter(|component| component.last.counted);
        suite.add_test_cases(counted.map(component_case));
        suite
    });
    xml_document(&title, std::iter::once(whole).chain(rounds))
}

pub fn xml_document(name: &str, suites: impl IntoIterator<Item = TestSuite>) -> String {
    let mut report = Report::new(sanitize(name));
    report.add_test_suites(suites);
    // Writing to memory cannot fail.
    report.to_string().unwrap_or_default()
}

pub fn test_suite(run: &Run, name: &str) -> TestSuite {
    let mut suite = TestSuite::new(sanitize(name));
    suite.add_property(("seed".to_owned(), run.header.seed.to_string()));
    suite.add_property(("simulated".to_owned(), run.header.simulated.is_some().to_string()));
    suite.add_properties(run.header.lab.iter().map(|lab| ("lab".to_owned(), sanitize(lab))));
    suite
}

pub fn test_case(name: &str, result: Verdict, message: &str) -> TestCase {
    let text = sanitize(message);
    let mut status = match result {
        Verdict::Pass => TestCaseStatus::success(),
        Verdict::Fail => TestCaseStatus::non_success(NonSuccessKind::Failure),
        _ => TestCaseStatus::non_success(NonSuccessKind::Error),
    };
    status.set_type(result.to_string()).set_message(&text).set_description(&text);
    let mut case = TestCase::new(sanitize(name), status);
    case.set_classname("upheaval");
    if result == Verdict::Pass && !message.is_empty() {
        case.set_system_out(text);
    }
    case
}

fn component_case(component: ComponentView) -> TestCase {
    let last = component.last;
    let name = format!("Operator upgrade {}", last.name);
    let mut case = match last.pending {
        None => test_case(&name, Verdict::Pass, ""),
        Some(_) => test_case(&name, Verdict::Fail, &last.to_string()),
    };
    if last.pending.is_some() && !component.is_to_blame() {
        case.status = TestCaseStatus::skipped();
        case.status.set_message(sanitize(&format!("not judged; when last seen, {last}")));
    }
    let mut lines = Vec::new();
    for condition in ComponentCondition::UNHEALTHY {
        let spans = component.spans_in(condition);
        for span in spans.iter().take(MAX_PERIODS) {
            let (from, to) = span.period;
            let length = wording::format_span(from, to);
            let sentence = format!("{condition} for {length} from {}", format_time(from));
            lines.push(sanitize(&wording::with_detail(sentence, span.message())));
        }
        lines.extend(and_more(spans.len(), MAX_PERIODS));
    }
    if !lines.is_empty() {
        case.set_system_out(lines.join("\n"));
    }
    case.set_time(component.time_in_state(ComponentCondition::Updating));
    case
}
