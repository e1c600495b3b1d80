//! junit.xml: a suite for the run, and one for each round.

use quick_junit::{NonSuccessKind, Report, TestCase, TestCaseStatus, TestSuite};

use super::{
    spans::{self, Observed, Spell},
    words,
};
use crate::drill::{
    state::{Component, Run, Since, Verdict},
    text::plain,
    time::{between, human, stamp},
};

/// It is red exactly when the run did not pass, also when no kept check says why.
const VERDICT_CASE: &str = "[upheaval] The drill passes";

pub fn junit(run: &Run) -> String {
    let title = words::title(run);
    let mut whole = suite(run, &title);
    whole.add_test_case(case(VERDICT_CASE, run.verdict(), &run.reason()));
    whole.add_test_cases(run.final_check.iter().map(|it| case(&it.name, it.result, &it.message)));
    let rounds = spans::rounds(run).map(|observed| {
        let round = observed.round;
        let name = format!("{title}, round {}: {}", round.plan.number, words::hop(round));
        let mut suite = suite(run, &name);
        suite.set_time(observed.length());
        suite.add_test_cases(round.checks.iter().map(|it| case(&it.name, it.result, &it.message)));
        let counted = observed.components().filter(|(last, _)| last.counted);
        suite.add_test_cases(counted.map(|(last, history)| operator(observed, last, history)));
        suite
    });
    document(&title, std::iter::once(whole).chain(rounds))
}

pub fn document(name: &str, suites: impl IntoIterator<Item = TestSuite>) -> String {
    let mut report = Report::new(plain(name));
    report.add_test_suites(suites);
    // Writing to memory cannot fail.
    report.to_string().unwrap_or_default()
}

fn suite(run: &Run, name: &str) -> TestSuite {
    let mut suite = TestSuite::new(plain(name));
    suite.add_property(("seed".to_owned(), run.header.seed.to_string()));
    suite.add_property(("simulated".to_owned(), run.header.simulated.is_some().to_string()));
    suite
}

pub fn case(name: &str, result: Verdict, message: &str) -> TestCase {
    let mut status = match result {
        Verdict::Pass => TestCaseStatus::success(),
        Verdict::Fail => TestCaseStatus::non_success(NonSuccessKind::Failure),
        Verdict::Inconclusive | Verdict::Interrupted => {
            TestCaseStatus::non_success(NonSuccessKind::Error)
        }
    };
    status.set_type(result.to_string()).set_message(plain(message)).set_description(plain(message));
    let mut case = TestCase::new(plain(name), status);
    case.set_classname("upheaval");
    if result == Verdict::Pass && !message.is_empty() {
        case.set_system_out(plain(message));
    }
    case
}

fn operator<'a>(
    observed: Observed<'a>,
    last: &Component,
    history: &'a [Since<Component>],
) -> TestCase {
    let name = format!("Operator upgrade {}", last.name);
    let mut case = match &last.lag {
        None => case(&name, Verdict::Pass, ""),
        Some(_) => {
            let why = last.to_string();
            let mut case = case(&name, Verdict::Fail, &why);
            if !observed.blames(last) {
                case.status = TestCaseStatus::skipped();
                case.status.set_message(plain(&format!("not judged; when last seen, {why}")));
            }
            case
        }
    };
    let spells = [Spell::Unavailable, Spell::Degraded].into_iter().flat_map(|spell| {
        observed.spells(history, spell).into_iter().map(move |span| {
            let length = human(between(span.from, span.to));
            let when = stamp(span.from);
            let sentence = format!("{} for {length} from {when}", spell.name());
            plain(&words::quoting(sentence, span.message()))
        })
    });
    let spells: Vec<_> = spells.collect();
    if !spells.is_empty() {
        case.set_system_out(spells.join("\n"));
    }
    case.set_time(observed.time_in(history, Spell::Updating));
    case
}
