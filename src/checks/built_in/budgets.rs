//! Whether each probe's outages stayed within its budget. Time that nobody observed may have been outage.

use std::time::Duration;

use jiff::Timestamp;

use super::JudgeInputs;
use crate::common::time::{between, format_duration};
use crate::config::Probe;
use crate::health::probes::outage::budget_check_result;
use crate::journal::{CheckResult, OutageCause, Round, Verdict};

pub fn judge(JudgeInputs { settings, round, now, .. }: JudgeInputs) -> Vec<CheckResult> {
    let probes = settings.probes.iter().filter(|_| round.got_under_way());
    probes.filter_map(|probe| judge_probe(probe, round, now)).collect()
}

pub fn judge_probe(probe: &Probe, round: &Round, now: Timestamp) -> Option<CheckResult> {
    let name = &probe.name;
    let budget = probe.budget?;
    let down = round.downtime(name, now);
    let unmeasured = round.outages_of(name).filter(|outage| outage.cause == OutageCause::OurSide);
    let unobserved = unmeasured
        .map(|outage| between(outage.from, outage.to.unwrap_or(now)))
        .fold(round.unobserved_time(), Duration::saturating_add);
    let [total, allowed, unseen] = [down, budget, unobserved].map(format_duration);
    let measured = format!("{name} was down for {total} in all, with a budget of {allowed}");
    Some(if down > budget {
        budget_check_result(name, Verdict::Fail, measured)
    } else if down.saturating_add(unobserved) > budget {
        let message = format!("{measured}, but upheaval did not observe {unseen} of the round");
        budget_check_result(name, Verdict::Inconclusive, message)
    } else {
        budget_check_result(name, Verdict::Pass, measured)
    })
}
