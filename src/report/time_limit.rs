//! How long a drill takes if it uses up every limit, for the plan.

use std::time::Duration;

use super::round_view::sum;
use crate::common::time::format_exact;
use crate::drill::{Drill, rounds};
use crate::journal::RoundPlan;
use crate::platforms::openshift::pools::POOL;

fn multiply(span: Duration, count: impl TryInto<u32>) -> Duration {
    span.saturating_mul(count.try_into().unwrap_or(u32::MAX))
}

fn longest_round_time(drill: &Drill, plan: &RoundPlan) -> Duration {
    let upgrade = &drill.upgrade;
    let recovery =
        drill.faults.iter().map(|fault| fault.schedule.recovery_timeout).max().unwrap_or_default();
    let ending = sum([recovery, upgrade.settle_timeout]);
    if let Some(duration) = drill.duration {
        return duration.saturating_add(ending);
    }
    let pools = plan.inventory.iter().flat_map(|inventory| inventory.of_kind(POOL).values());
    let sizes = pools.filter(|pool| !pool.paused).map(|pool| pool.size.max(0));
    let nodes = sizes.fold(0, i64::saturating_add);
    let whole_leg = sum([upgrade.timeout, multiply(upgrade.pool_timeout, nodes), ending]);
    let first_leg = match drill.hold().filter(|_| plan.holds) {
        Some(hold) if hold.replace_pods => sum([whole_leg, hold.duration, upgrade.settle_timeout]),
        Some(hold) => whole_leg.saturating_add(hold.duration),
        None => upgrade.timeout,
    };
    match (drill.may_roll_back(), plan.redo) {
        (false, _) => whole_leg,
        (true, false) => first_leg.saturating_add(whole_leg),
        (true, true) => first_leg.saturating_add(multiply(whole_leg, 2)),
    }
}

pub fn describe_time_limit(drill: &Drill, first: &RoundPlan) -> String {
    let round = longest_round_time(drill, first);
    let limit = match drill.planned_rounds() {
        None => format!("{} for each round", format_exact(round)),
        Some(1) => format_exact(round),
        Some(count) => {
            let pause = drill.repeat.as_ref().map(|repeat| repeat.pause).unwrap_or_default();
            let wait = pause.saturating_add(rounds::fit_cluster_timeout(drill));
            let between = multiply(wait, count.saturating_sub(1));
            let all = multiply(round, count).saturating_add(between);
            format!("{} ({} for each round)", format_exact(all), format_exact(round))
        }
    };
    format!("{limit}, if every limit is used up; API outages, pauses and programs add to that")
}
