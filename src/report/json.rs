//! report.json. Pipelines read it: add fields, and change none.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::Serialize;

use super::{
    layout,
    spans::{self, Observed, Spell},
    words::{self, seconds},
};
use crate::{
    config::RebootMode,
    drill::state::{self, Component, Outcome, Progress, RollbackCause, Run, SweepPoint, Verdict},
};

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Report<'a> {
    schema: u32,
    name: &'a str,
    seed: u64,
    simulated: bool,
    finished: bool,
    verdict: Verdict,
    reason: String,
    cluster_id: &'a str,
    started: Timestamp,
    #[serde(skip_serializing_if = "Option::is_none")]
    ended: Option<Timestamp>,
    unobserved: Vec<Gap>,
    totals: Totals<'a>,
    rounds: Vec<Round<'a>>,
}

#[derive(Serialize)]
struct Gap {
    from: Timestamp,
    to: Timestamp,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Totals<'a> {
    rounds: BTreeMap<Verdict, u64>,
    pruned_rounds: u64,
    reboots: BTreeMap<Outcome, u64>,
    holds: BTreeMap<String, u64>,
    outage_seconds: BTreeMap<&'a str, f64>,
    sweep: Vec<SweepPoint>,
}

#[derive(Serialize)]
struct Round<'a> {
    number: u64,
    from: &'a str,
    to: &'a str,
    verdict: Verdict,
    started: Timestamp,
    #[serde(skip_serializing_if = "Option::is_none")]
    ended: Option<Timestamp>,
    #[serde(skip_serializing_if = "Option::is_none")]
    rollback: Option<Rollback>,
    reboots: Vec<Reboot<'a>>,
    holds: Vec<Hold<'a>>,
    outages: Vec<Outage<'a>>,
    checks: Vec<Check<'a>>,
    notes: &'a [String],
    operators: Vec<TimedOperator<'a>>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Rollback {
    requested_percent: Option<u8>,
    actual_percent: Option<f64>,
    peak_percent: Option<f64>,
    cause: RollbackCause,
    requested: Timestamp,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Reboot<'a> {
    node: &'a str,
    mode: RebootMode,
    requested: Timestamp,
    #[serde(skip_serializing_if = "Option::is_none")]
    outcome: Option<Outcome>,
    boot_id_before: &'a str,
    boot_id_after: Option<&'a str>,
    recovery_seconds: Option<f64>,
    detail: &'a str,
}

#[derive(Serialize)]
struct Hold<'a> {
    reason: &'a str,
    message: &'a str,
    from: Timestamp,
    to: Option<Timestamp>,
}

#[derive(Serialize)]
struct Outage<'a> {
    probe: &'a str,
    from: Timestamp,
    to: Option<Timestamp>,
    seconds: f64,
    cause: String,
    counted: bool,
    error: &'a str,
}

#[derive(Serialize)]
struct Check<'a> {
    name: &'a str,
    result: Verdict,
    message: &'a str,
}

/// As `status` shows it too.
#[derive(Serialize)]
pub struct Operator<'a> {
    name: &'a str,
    counted: bool,
    version: Option<&'a str>,
    updated: bool,
    available: Option<bool>,
    progressing: Option<bool>,
    degraded: Option<bool>,
    message: &'a str,
}

impl<'a> From<&'a Component> for Operator<'a> {
    fn from(it: &'a Component) -> Self {
        Self {
            name: &it.name,
            counted: it.counted,
            version: it.version.as_deref(),
            updated: it.updated,
            available: it.available,
            progressing: it.progressing,
            degraded: it.degraded,
            message: &it.message,
        }
    }
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct TimedOperator<'a> {
    #[serde(flatten)]
    last: Operator<'a>,
    updating_seconds: f64,
    unavailable_seconds: f64,
    degraded_seconds: f64,
}

pub fn report(run: &Run) -> String {
    let gaps = run.rounds.iter().flat_map(|round| &round.gaps);
    layout::json(&Report {
        schema: 1,
        name: &run.header.name,
        seed: run.header.seed,
        simulated: run.header.simulated.is_some(),
        finished: run.ended.is_some(),
        verdict: run.verdict(),
        reason: run.reason(),
        cluster_id: &run.header.cluster_id,
        started: run.started,
        ended: run.ended,
        unobserved: gaps.map(|gap| Gap { from: gap.from, to: gap.to }).collect(),
        totals: totals(run),
        rounds: spans::rounds(run).map(round).collect(),
    })
}

fn totals(run: &Run) -> Totals<'_> {
    let totals = run.totals();
    let verdicts = [Verdict::Pass, Verdict::Inconclusive, Verdict::Fail];
    Totals {
        rounds: verdicts.map(|it| (it, totals.rounds.get(&it).copied().unwrap_or(0))).into(),
        pruned_rounds: spans::pruned_rounds(run),
        reboots: spans::reboots(&totals).into(),
        outage_seconds: spans::downtime(run)
            .into_iter()
            .map(|(probe, down)| (probe, seconds(down)))
            .collect(),
        holds: totals.holds,
        sweep: totals.sweep,
    }
}

fn round<'a>(observed: Observed<'a>) -> Round<'a> {
    let round = observed.round;
    let hold = |it: &'a state::HoldSpan| Hold {
        reason: &it.reason,
        message: &it.message,
        from: it.from,
        to: it.to,
    };
    let outage = |it: &'a state::Outage| Outage {
        probe: &it.probe,
        from: it.from,
        to: it.to,
        seconds: seconds(observed.outage_length(it)),
        cause: words::cause(&it.cause),
        counted: spans::counts(it),
        error: &it.error,
    };
    let check =
        |it: &'a state::Check| Check { name: &it.name, result: it.result, message: &it.message };
    let operator = |(last, history): (&'a Component, _)| TimedOperator {
        last: last.into(),
        updating_seconds: seconds(observed.time_in(history, Spell::Updating)),
        unavailable_seconds: seconds(observed.time_in(history, Spell::Unavailable)),
        degraded_seconds: seconds(observed.time_in(history, Spell::Degraded)),
    };
    Round {
        number: round.plan.number,
        from: round.plan.from.label(),
        to: round.plan.to.label(),
        verdict: round.verdict(),
        started: round.started,
        ended: round.ended,
        rollback: round.rollback().map(|(leg, facts)| Rollback {
            requested_percent: round.requested_percent(),
            actual_percent: facts.progress.map(Progress::percent),
            peak_percent: round.peak().map(Progress::percent),
            cause: facts.cause,
            requested: leg.mark.requested_at,
        }),
        reboots: round.reboots.iter().map(reboot).collect(),
        holds: round.holds.iter().map(hold).collect(),
        outages: round.outages.iter().map(outage).collect(),
        checks: round.checks.iter().map(check).collect(),
        notes: &round.notes,
        operators: observed.components().map(operator).collect(),
    }
}

fn reboot(reboot: &state::Reboot) -> Reboot<'_> {
    let end = reboot.end.as_ref().map(|end| &end.value);
    Reboot {
        node: &reboot.intent.node,
        mode: reboot.intent.mode,
        requested: reboot.requested,
        outcome: reboot.outcome(),
        boot_id_before: &reboot.intent.boot_id,
        boot_id_after: end.and_then(|end| end.boot_id_after.as_deref()),
        recovery_seconds: reboot.recovery().map(seconds),
        detail: end.map_or("", |end| &end.detail),
    }
}
