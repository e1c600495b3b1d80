//! Whether each probe's outages stayed within its budget. Time that nobody observed may have been outage.

use std::time::Duration;

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::check::{Check, CheckInputs};
use crate::common::time::{between, format_duration};
use crate::config::Probe;
use crate::journal::{CheckId, CheckResult, OutageCause, Round, Verdict};

#[derive(Debug, Deserialize, Serialize, JsonSchema)]
pub struct Budgets {}

impl Check for Budgets {
    fn judge(&self, CheckInputs { settings, round, now, .. }: CheckInputs) -> Vec<CheckResult> {
        let probes = settings.probes.iter().filter(|_| round.got_under_way());
        probes.filter_map(|probe| judge_probe(probe, round, now)).collect()
    }
}

pub fn result(probe: &str, result: Verdict, message: String) -> CheckResult {
    let name = format!("[upheaval] Probe {probe} stays within its budget");
    CheckResult::new(CheckId::Budget(probe.to_owned()), &name, result, message)
}

pub fn judge_probe(probe: &Probe, round: &Round, now: Timestamp) -> Option<CheckResult> {
    let (name, budget) = (&probe.name, probe.budget?);
    let down = round.downtime(name, now);
    let unmeasured =
        round.outages.iter().filter(|it| it.probe == *name && it.cause == OutageCause::Observer);
    let unobserved = unmeasured
        .map(|it| between(it.from, it.to.unwrap_or(now)))
        .fold(round.unobserved(), Duration::saturating_add);
    let [total, allowed, unseen] = [down, budget, unobserved].map(format_duration);
    let measured = format!("{name} was down for {total} in all, with a budget of {allowed}");
    Some(if down > budget {
        result(name, Verdict::Fail, measured)
    } else if down.saturating_add(unobserved) > budget {
        let message = format!("{measured}, but nobody observed {unseen} of the round");
        result(name, Verdict::Inconclusive, message)
    } else {
        result(name, Verdict::Pass, measured)
    })
}
