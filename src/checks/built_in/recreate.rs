//! Whether the old and new pods of a `Recreate` Deployment never ran together.

use jiff::Timestamp;

use super::JudgeInputs;
use crate::common::time::format_duration;
use crate::journal::{CheckId, CheckResult, History, OldAndNewPods, Timestamped, Verdict};

pub fn judge(inputs: JudgeInputs) -> Vec<CheckResult> {
    let check = |(workload, mixes): (&String, _)| {
        let periods = periods_under_recreate(mixes);
        let results = periods.iter().map(|period| judge_period(inputs, workload, period));
        let (result, message) = results.max_by_key(|(result, _)| *result)?;
        let name = format!("[upheaval] Old and new pods of {workload} never run together");
        Some(CheckResult::new(CheckId::Recreate(workload.clone()), &name, result, message))
    };
    let workloads = inputs.round.pod_mixes.iter();
    workloads.filter(|_| inputs.round.got_under_way()).filter_map(check).collect()
}

/// A time in which the strategy was `Recreate`.
struct Period<'a> {
    mixes: &'a [Timestamped<OldAndNewPods>],
    /// A round begins with only old pods. Nothing is known of those that another strategy leaves.
    before: OldAndNewPods,
    end: Option<Timestamp>,
}

/// Where the strategy changes, a period in which the pods did not switch is left out.
fn periods_under_recreate(history: &History<OldAndNewPods>) -> Vec<Period<'_>> {
    let mut periods = Vec::new();
    let mut before = OldAndNewPods { original: true, ..OldAndNewPods::default() };
    for part in history.split_inclusive(|mix| mix.value.other_strategy) {
        let (mut mixes, end) = match part.split_last() {
            Some((last, earlier)) if last.value.other_strategy => (earlier, Some(last.at)),
            _ => (part, None),
        };
        // The watch of the pods can be ahead of the one that shows the next strategy.
        while let Some((last, earlier)) = mixes.split_last().filter(|_| end.is_some())
            && last.value.original
            && last.value.updated
        {
            mixes = earlier;
        }
        let is_whole_round = mixes.len() == history.len();
        if is_whole_round || mixes.iter().any(|mix| mix.value.original == mix.value.updated) {
            periods.push(Period { mixes, before, end });
        }
        before = OldAndNewPods::default();
    }
    periods
}

fn judge_period(
    JudgeInputs { run, round, now, .. }: JudgeInputs,
    workload: &str,
    period: &Period,
) -> (Verdict, String) {
    let mixes = period.mixes;
    if let Some(both) = mixes.iter().find(|mix| mix.value.original && mix.value.updated) {
        let message = format!("old and new pods of {workload} ran together at {}", both.at);
        return (Verdict::Fail, message);
    }
    // A switch that is watched passes through a moment with no pod.
    let mut last = &period.before;
    for mix in mixes {
        if last.original && mix.value.updated || last.updated && mix.value.original {
            let message =
                format!("upheaval did not see the pods of {workload} switch before {}", mix.at);
            return (Verdict::Inconclusive, message);
        }
        last = &mix.value;
    }
    let longest = |wanted: fn(&OldAndNewPods) -> bool| {
        let starts = mixes.iter().enumerate().filter(|(_, mix)| wanted(&mix.value));
        let spans = starts.map(|(index, start)| {
            let end = mixes.iter().skip(index).find(|mix| !wanted(&mix.value));
            run.observed_time(start.at, end.map(|end| end.at).or(period.end).unwrap_or(now))
        });
        spans.max().unwrap_or_default().as_secs_f64()
    };
    let empty = longest(|mix| !mix.original && !mix.updated);
    let unready = longest(|mix| !mix.any_ready);
    let mut message =
        format!("the longest gap was {empty:.1}s with no pod, and {unready:.1}s with none ready");
    let unobserved = round.unobserved_time();
    if !unobserved.is_zero() {
        message +=
            &format!("; upheaval did not observe {} of the round", format_duration(unobserved));
    }
    (Verdict::Pass, message)
}
