//! `upgrade.expectWithin`: whether each direction was quick enough.

use super::JudgeInputs;
use crate::common::time::format_duration;
use crate::journal::{CheckId, CheckResult, Direction, Verdict};

pub fn judge(
    JudgeInputs { settings, names, run, round, now, .. }: JudgeInputs,
) -> Vec<CheckResult> {
    let Some(expected) = settings.upgrade.expect_within.filter(|_| round.got_under_way()) else {
        return Vec::new();
    };
    let leg_ends = round.request_legs().skip(1).map(|leg| leg.request.requested_at).chain([now]);
    // A leg that was seen done only after the expected time was judged then.
    let spans = round.request_legs().zip(leg_ends).filter_map(|(leg, next)| {
        let took = run.elapsed(leg.request.requested_at, leg.reached().unwrap_or(next));
        // An upgrade that lost its program stood still through no fault of the cluster.
        let was_cut_short = leg.request.direction == Direction::Upgrade
            && round.check(&CheckId::NotCutShort).is_some();
        (leg.reached().is_none() && !was_cut_short || took <= expected).then_some(took)
    });
    let Some(longest) = spans.max() else { return Vec::new() };
    let result = if longest > expected { Verdict::Fail } else { Verdict::Pass };
    let [longest, expected] = [longest, expected].map(format_duration);
    let message = format!("the slowest direction took {longest}; {expected} was expected at most");
    vec![CheckResult::new(CheckId::Timely, names.timely, result, message)]
}
