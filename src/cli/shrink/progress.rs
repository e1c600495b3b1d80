//! What `shrink` says of each try, and at its end.

use std::time::Duration;

use super::subject::FailureToShrink;
use super::{Search, Try, TryResult};
use crate::common::text::sanitize;
use crate::common::time::format_duration;
use crate::report::SCHEDULE_FILE;
use crate::report::schedule::fault_as_yaml;
use crate::report::wording::pluralize;

fn describe_fault_count(subject: &FailureToShrink, faults: &[usize]) -> String {
    match subject.schedule.faults.len() {
        _ if faults.is_empty() => "no faults".to_owned(),
        all if all == faults.len() => format!("all {}", pluralize(all, "fault")),
        all => format!("{} of {all} faults", faults.len()),
    }
}

pub fn describe_try(
    subject: &FailureToShrink,
    search: Search,
    faults: &[usize],
    each: Duration,
) -> String {
    let left = search.plan().len().max(1);
    let total = each.saturating_mul(u32::try_from(left).unwrap_or(u32::MAX));
    let rounded = format_duration(Duration::from_secs(total.as_secs().max(1)));
    let time = if total.is_zero() { String::new() } else { format!(", about {rounded}") };
    let number = search.tries.len() + 1;
    let faults = describe_fault_count(subject, faults);
    match search.smallest_failing() {
        None => format!(
            "try {number}: {faults}, to confirm the failure ({left} left before giving up{time})"
        ),
        Some(best) => format!(
            "try {number}: {faults} (fewest so far: {}; {left} tries left if none fails{time})",
            best.len()
        ),
    }
}

pub fn describe_try_result(subject: &FailureToShrink, done: &Try, reason: &str) -> String {
    let faults = describe_fault_count(subject, &done.faults);
    sanitize(&match done.result {
        TryResult::Failed => format!("  failed the check `{}` with {faults}", subject.check),
        TryResult::Passed => "  passed".to_owned(),
        TryResult::FailedOtherwise => format!("  failed another check: {reason}"),
        TryResult::Inconclusive => format!("  inconclusive: {reason}"),
    })
}

/// One sentence on the best schedule, and how far it can be trusted.
pub fn describe_best_schedule(subject: &FailureToShrink, search: Search, best: &[usize]) -> String {
    let (failed, tried) = search.failures_and_tries(best);
    let check = &subject.check;
    let state = if search.plan().is_empty() { "smallest" } else { "smallest so far" };
    let faults = describe_fault_count(subject, best);
    format!("The {state}: {faults}, which failed the check `{check}` in {failed} of {tried} tries.")
}

/// `replay` is the command that makes the best schedule.
pub fn final_summary(subject: &FailureToShrink, search: Search, replay: Option<String>) -> String {
    let Some(best) = search.smallest_failing() else {
        let check = &subject.check;
        let tries = search.tries.len();
        return if search.plan().is_empty() {
            format!(
                "The failure could not be reproduced: the check `{check}` failed in 0 of {tries} tries with all its faults. To try more often, run the command again with a higher --tries.\n"
            )
        } else {
            format!(
                "The failure has not been confirmed: the check `{check}` failed in 0 of {tries} tries.\n"
            )
        };
    };
    let alone = subject.drill.duration.is_some();
    let mut lines = vec![describe_best_schedule(subject, search, best)];
    let unproven = if search.plan().is_empty() { search.unproven_faults() } else { Vec::new() };
    for (index, fault) in best.iter().zip(subject.schedule_with_only(best).faults) {
        lines.push(format!("  {}", fault_as_yaml(&fault, alone)));
        lines.extend(unproven.contains(index).then(|| {
            "    It may not be needed: no try without it passed, or failed this check.".to_owned()
        }));
    }
    lines.extend(best.is_empty().then(|| {
        if alone { "The cluster fails by itself." } else { "The upgrade alone is to blame." }
            .to_owned()
    }));
    lines.push(String::new());
    lines.push(format!("Schedule: {}", subject.args.out.join(SCHEDULE_FILE).display()));
    lines.extend(last_failing_try(search).map(|number| {
        format!("Reports:  {}", subject.try_folder(number).join("report.html").display())
    }));
    lines.extend(replay.map(|command| format!("\nTo replay it:\n  {command}")));
    lines.join("\n").lines().map(|line| sanitize(line) + "\n").collect()
}

/// The number of the latest try in which the best schedule failed.
pub fn last_failing_try(search: Search) -> Option<usize> {
    let is_best = |tried: &Try| {
        tried.result == TryResult::Failed && Some(&tried.faults[..]) == search.smallest_failing()
    };
    search.tries.iter().rposition(is_best).map(|index| index + 1)
}
