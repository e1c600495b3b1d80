//! Whether the old and new pods of a `Recreate` Deployment never ran together.

use super::JudgeInputs;
use crate::common::time::format_duration;
use crate::journal::{CheckId, CheckResult, History, OldAndNewPods, Verdict};

pub fn judge(inputs: JudgeInputs) -> Vec<CheckResult> {
    let check = |(workload, mixes): (&String, _)| {
        let (result, message) = judge_workload(inputs, workload, mixes);
        let name = format!("[upheaval] Old and new pods of {workload} never run together");
        CheckResult::new(CheckId::Recreate(workload.clone()), &name, result, message)
    };
    let workloads = inputs.round.pod_mixes.iter();
    let kept = workloads.filter(|(_, mixes)| !mixes.iter().any(|mix| mix.value.other_strategy));
    kept.filter(|_| inputs.round.got_under_way()).map(check).collect()
}

fn judge_workload(
    JudgeInputs { run, round, now, .. }: JudgeInputs,
    workload: &str,
    mixes: &History<OldAndNewPods>,
) -> (Verdict, String) {
    if let Some(both) = mixes.iter().find(|mix| mix.value.original && mix.value.updated) {
        let message = format!("old and new pods of {workload} ran together at {}", both.at);
        return (Verdict::Fail, message);
    }
    // A switch that is watched passes through a moment with no pod. A round begins with only old ones.
    let mut last = &OldAndNewPods { original: true, ..OldAndNewPods::default() };
    for mix in mixes {
        if last.original && mix.value.updated || last.updated && mix.value.original {
            let message = format!("nobody saw the pods of {workload} switch before {}", mix.at);
            return (Verdict::Inconclusive, message);
        }
        last = &mix.value;
    }
    let longest = |wanted: fn(&OldAndNewPods) -> bool| {
        let starts = mixes.iter().enumerate().filter(|(_, mix)| wanted(&mix.value));
        let spans = starts.map(|(index, start)| {
            let end = mixes.iter().skip(index).find(|mix| !wanted(&mix.value));
            run.observed_time(start.at, end.map_or(now, |end| end.at))
        });
        spans.max().unwrap_or_default().as_secs_f64()
    };
    let empty = longest(|mix| !mix.original && !mix.updated);
    let unready = longest(|mix| !mix.any_ready);
    let mut message =
        format!("the longest gap was {empty:.1}s with no pod, and {unready:.1}s with none ready");
    let unobserved = round.unobserved_time();
    if !unobserved.is_zero() {
        message += &format!("; nobody observed {} of the round", format_duration(unobserved));
    }
    (Verdict::Pass, message)
}
