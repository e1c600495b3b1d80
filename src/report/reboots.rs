//! Reports and metrics count reboots apart from other faults, under names that pipelines rely on.

use std::time::Duration;

use jiff::Timestamp;
use serde::Serialize;

use super::wording::{self, seconds};
use crate::common::time::format_duration;
use crate::faults::reboot;
use crate::journal::{FaultOutcome, FaultRecord, Round, RunTotals};

pub fn is_reboot(kind: &str) -> bool {
    kind == reboot::KIND.name
}

/// All faults but those of `reboots:`, which are in no list of `faults`.
pub fn listed_faults(round: &Round) -> impl Iterator<Item = &FaultRecord> {
    round.faults.iter().filter(|fault| fault.name != reboot::KIND.name)
}

pub fn reboot_outcomes(totals: &RunTotals) -> [(FaultOutcome, u64); 3] {
    totals.fault_outcome_counts(is_reboot)
}

pub fn non_reboot_outcomes(totals: &RunTotals) -> [(FaultOutcome, u64); 3] {
    totals.fault_outcome_counts(|kind| !is_reboot(kind))
}

pub fn has_non_reboot_faults(totals: &RunTotals) -> bool {
    !totals.faults.keys().all(|kind| is_reboot(kind))
}

fn reboots(round: &Round) -> impl Iterator<Item = &FaultRecord> {
    round.faults.iter().filter(|fault| is_reboot(&fault.intent.kind))
}

/// An entry of `rounds[].reboots` in report.json.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct RebootJson<'a> {
    node: &'a str,
    mode: &'a str,
    requested: Timestamp,
    #[serde(skip_serializing_if = "Option::is_none")]
    outcome: Option<FaultOutcome>,
    boot_id_before: &'a str,
    boot_id_after: Option<&'a str>,
    recovery_seconds: Option<f64>,
    detail: &'a str,
}

pub fn json_entries(round: &Round) -> Vec<RebootJson<'_>> {
    let entries = reboots(round).map(|fault| {
        let end = fault.end.as_ref().map(|end| &end.value);
        RebootJson {
            node: &fault.intent.node,
            mode: &fault.intent.mode,
            requested: fault.requested,
            outcome: fault.outcome(),
            boot_id_before: &fault.intent.boot_id,
            boot_id_after: end.and_then(|end| end.boot_id_after.as_deref()),
            recovery_seconds: fault.recovery_time().map(seconds),
            detail: end.map_or("", |end| &end.detail),
        }
    });
    entries.collect()
}

/// A tally, and then a line for each reboot that has no recovery time.
pub fn summary_lines(round: &Round) -> Vec<String> {
    let tally = wording::tally(reboot_outcomes(&RunTotals::of_round(round)));
    let recoveries: Vec<Duration> = reboots(round).filter_map(FaultRecord::recovery_time).collect();
    let first_line = match recoveries.iter().min().zip(recoveries.iter().max()) {
        Some((least, most)) if least < most => {
            format!("{tally}; back in {} to {}", format_duration(*least), format_duration(*most))
        }
        Some((only, _)) => format!("{tally}; back in {}", format_duration(*only)),
        None if reboots(round).next().is_some_and(|fault| fault.end.is_none()) => {
            "none ended".to_owned()
        }
        None => tally,
    };
    let untimed = reboots(round).filter(|fault| fault.recovery_time().is_none()).map(|fault| {
        format!("{} ({}) {}", fault.intent.node, fault.intent.mode, wording::fault_summary(fault))
    });
    [first_line].into_iter().chain(untimed).collect()
}
