//! Writes report.json. Pipelines read it, so fields may be added but never changed or removed.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use serde::Serialize;
use serde_with::skip_serializing_none;

use super::reboots::RebootJson;
use super::round_view::{ComponentCondition, ComponentView, RoundView};
use super::wording::seconds;
use super::{layout, reboots, round_view, versions, wording};
use crate::journal::{
    self, ComponentStatus, FaultOutcome, Progress, RollbackCause, RollbackPointTotals, Run, Verdict,
};

#[skip_serializing_none]
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct ReportJson<'a> {
    schema: u32,
    name: &'a str,
    seed: u64,
    simulated: bool,
    lab: Option<&'a str>,
    finished: bool,
    verdict: Verdict,
    reason: String,
    cluster_id: &'a str,
    started: Timestamp,
    ended: Option<Timestamp>,
    unobserved: Vec<&'a journal::UnobservedPeriod>,
    totals: TotalsJson<'a>,
    rounds: Vec<RoundJson<'a>>,
    history: Vec<journal::RoundSummary>,
    history_note: Option<String>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct TotalsJson<'a> {
    rounds: BTreeMap<Verdict, u64>,
    pruned_rounds: u64,
    faults: BTreeMap<FaultOutcome, u64>,
    reboots: BTreeMap<FaultOutcome, u64>,
    holds: BTreeMap<String, u64>,
    outage_seconds: BTreeMap<&'a str, f64>,
    sweep: Vec<RollbackPointTotals>,
}

#[skip_serializing_none]
#[derive(Serialize)]
struct RoundJson<'a> {
    number: u64,
    from: &'a str,
    to: &'a str,
    verdict: Verdict,
    started: Timestamp,
    ended: Option<Timestamp>,
    rollback: Option<RollbackJson>,
    reboots: Vec<RebootJson<'a>>,
    faults: Vec<FaultJson<'a>>,
    versions: Vec<versions::ComponentVersions<'a>>,
    holds: &'a [journal::HoldPeriod],
    outages: Vec<OutageJson<'a>>,
    checks: Vec<CheckJson<'a>>,
    #[serde(rename = "notChecked")]
    not_checked: &'a [String],
    notes: &'a [String],
    evidence: &'a [String],
    operators: Vec<OperatorTimesJson<'a>>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct RollbackJson {
    requested_percent: Option<u8>,
    actual_percent: Option<f64>,
    peak_percent: Option<f64>,
    cause: RollbackCause,
    requested: Timestamp,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct FaultJson<'a> {
    kind: &'a str,
    name: &'a str,
    node: &'a str,
    #[serde(skip_serializing_if = "Option::is_none")]
    pod: Option<String>,
    requested: Timestamp,
    from: Timestamp,
    to: Option<Timestamp>,
    held_seconds: Option<f64>,
    held_in: BTreeSet<journal::PlannedLeg>,
    #[serde(skip_serializing_if = "Option::is_none")]
    outcome: Option<FaultOutcome>,
    proof: &'a str,
    leader_before: Option<&'a str>,
    leader_after: Option<&'a str>,
    recovery_seconds: Option<f64>,
}

#[derive(Serialize)]
struct OutageJson<'a> {
    probe: &'a str,
    from: Timestamp,
    to: Option<Timestamp>,
    seconds: f64,
    cause: String,
    counted: bool,
    error: &'a str,
}

#[derive(Serialize)]
struct CheckJson<'a> {
    id: String,
    name: &'a str,
    result: Verdict,
    message: &'a str,
}

/// A component's state. `upheaval status` prints the same fields.
#[derive(Serialize)]
#[serde(remote = "ComponentStatus")]
pub struct Operator {
    name: String,
    counted: bool,
    version: Option<String>,
    updated: bool,
    available: Option<bool>,
    progressing: Option<bool>,
    degraded: Option<bool>,
    message: String,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct OperatorTimesJson<'a> {
    #[serde(flatten, with = "Operator")]
    last: &'a ComponentStatus,
    updating_seconds: f64,
    unavailable_seconds: f64,
    degraded_seconds: f64,
}

pub fn json(run: &Run) -> String {
    layout::json(&report_json(run))
}

pub fn write_json(run: &Run, to: &mut dyn std::io::Write) -> std::io::Result<()> {
    layout::write_json(&report_json(run), to)
}

pub fn json_of_runs<'a>(runs: impl Iterator<Item = &'a Run>) -> String {
    layout::json(&Vec::from_iter(runs.map(report_json)))
}

/// Its entry of `rounds[]`, or of `history[]` if it is no longer kept.
pub fn round_json(run: &Run, number: u64) -> Option<String> {
    match round_view::round_by_number(run, number) {
        Some(view) => Some(layout::json(&round_entry(view))),
        None => run.pruned_history.iter().find(|row| row.number == number).map(layout::json),
    }
}

fn report_json(run: &Run) -> ReportJson<'_> {
    ReportJson {
        schema: 1,
        name: &run.header.name,
        seed: run.header.seed,
        simulated: run.header.simulated.is_some(),
        lab: run.header.lab.as_deref(),
        finished: run.ended.is_some(),
        verdict: run.verdict(),
        reason: run.verdict_reason(),
        cluster_id: &run.header.cluster_id,
        started: run.started,
        ended: run.ended,
        unobserved: run.rounds.iter().flat_map(|round| &round.gaps).collect(),
        totals: totals_json(run),
        rounds: round_view::round_views(run).map(round_entry).collect(),
        history: run.round_summaries(),
        history_note: wording::missing_history_note(run),
    }
}

fn totals_json(run: &Run) -> TotalsJson<'_> {
    let totals = run.totals();
    let count = |verdict| (verdict, totals.rounds.get(&verdict).copied().unwrap_or(0));
    let downtime = |probe| (probe, seconds(round_view::downtime(run, probe)));
    TotalsJson {
        rounds: [Verdict::Pass, Verdict::Inconclusive, Verdict::Fail].map(count).into(),
        pruned_rounds: run.pruned.rounds_ended(),
        faults: reboots::non_reboot_outcomes(&totals).into(),
        reboots: reboots::reboot_outcomes(&totals).into(),
        outage_seconds: round_view::probes(run).into_iter().map(downtime).collect(),
        holds: totals.holds,
        sweep: totals.sweep,
    }
}

fn round_entry<'a>(view: RoundView<'a>) -> RoundJson<'a> {
    let round = view.round;
    let outage = |outage: &'a journal::Outage| OutageJson {
        probe: &outage.probe,
        from: outage.from,
        to: outage.to,
        seconds: seconds(view.outage_length(outage)),
        cause: wording::describe_outage_cause(&outage.cause),
        counted: outage.is_counted(),
        error: &outage.error,
    };
    let check = |check: &'a journal::CheckResult| CheckJson {
        id: check.kind.id(),
        name: &check.name,
        result: check.result,
        message: &check.message,
    };
    let operator = |component: ComponentView<'a>| OperatorTimesJson {
        last: component.last,
        updating_seconds: seconds(component.time_in_state(ComponentCondition::Updating)),
        unavailable_seconds: seconds(component.time_in_state(ComponentCondition::Unavailable)),
        degraded_seconds: seconds(component.time_in_state(ComponentCondition::Degraded)),
    };
    RoundJson {
        number: round.plan.number,
        from: round.plan.from.label(),
        to: round.plan.to.label(),
        verdict: round.verdict(),
        started: round.started,
        ended: round.ended,
        rollback: round.rollback().map(|(leg, facts)| RollbackJson {
            requested_percent: round.planned_percent(),
            actual_percent: facts.progress.map(Progress::percent),
            peak_percent: round.peak_progress().map(Progress::percent),
            cause: facts.cause,
            requested: leg.request.requested_at,
        }),
        reboots: reboots::json_entries(round),
        faults: reboots::listed_faults(round).map(|fault| fault_entry(fault, round)).collect(),
        versions: versions::of_round(round),
        holds: &round.holds,
        outages: round.outages.iter().map(outage).collect(),
        checks: round.checks.iter().map(check).collect(),
        not_checked: &round.not_checked,
        notes: &round.notes,
        evidence: &round.evidence,
        operators: view.components().map(operator).collect(),
    }
}

fn fault_entry<'a>(fault: &'a journal::FaultRecord, round: &journal::Round) -> FaultJson<'a> {
    let intent = &fault.intent;
    let end = fault.end.as_ref();
    FaultJson {
        kind: &intent.kind,
        name: &fault.name,
        node: &intent.node,
        pod: intent.victim.as_ref().map(|pod| format!("{}/{}", pod.namespace, pod.name)),
        requested: fault.requested,
        from: fault.acted.unwrap_or(fault.requested),
        to: fault.healed.as_ref().map(|healed| healed.value.time).or(end.map(|end| end.at)),
        held_seconds: fault.time_in_effect().map(seconds),
        held_in: round.legs_hit_by(fault),
        outcome: fault.outcome(),
        proof: end.map_or("", |end| &end.value.detail),
        leader_before: intent.leader.as_deref(),
        leader_after: end.and_then(|end| end.value.leader.as_deref()),
        recovery_seconds: fault.recovery_time().map(seconds),
    }
}
