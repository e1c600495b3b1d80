//! The few figures that are kept of every round, for ever.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::{Direction, FaultRecord, LegNumber, Progress, RollbackCause, Round, Verdict};
use crate::common::time::between;

/// A row of `history[]` in report.json, which the journal stores in the same form.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct RoundSummary {
    pub number: u64,
    pub verdict: Verdict,
    /// Where the rollback really went out.
    pub rollback_percent: Option<f64>,
    pub upgrade_seconds: Option<f64>,
    pub rollback_seconds: Option<f64>,
    /// Of the round's slowest fault.
    pub recovery_seconds: Option<f64>,
    /// Of the probe with the most.
    pub outage_seconds: f64,
    pub faults: usize,
}

fn seconds_to_a_tenth(span: Duration) -> f64 {
    (span.as_secs_f64() * 10.0).round() / 10.0
}

impl RoundSummary {
    /// `None` for a round that has not ended.
    pub fn of_ended_round(round: &Round) -> Option<Self> {
        let ended = round.ended?;
        let probes = round.probes_with_outages().into_iter();
        let outage = probes.map(|probe| round.downtime(probe, ended)).max();
        let at_rollback = round.rollback().and_then(|(_, details)| details.progress);
        let recovery = round.faults.iter().filter_map(FaultRecord::recovery_time).max();
        Some(Self {
            number: round.plan.number,
            verdict: round.verdict(),
            rollback_percent: at_rollback.map(Progress::percent),
            upgrade_seconds: round.leg_duration(Direction::Upgrade).map(seconds_to_a_tenth),
            rollback_seconds: round.leg_duration(Direction::Rollback).map(seconds_to_a_tenth),
            recovery_seconds: recovery.map(seconds_to_a_tenth),
            outage_seconds: seconds_to_a_tenth(outage.unwrap_or_default()),
            faults: round.faults_that_happened().count(),
        })
    }
}

impl Round {
    /// From the request until the leg reached its target, or an upgrade its planned rollback. `None` if it
    /// did neither, or if a gap may hide when it did.
    pub fn leg_duration(&self, direction: Direction) -> Option<Duration> {
        let leg = self.request_legs().find(|leg| leg.request.direction == direction)?;
        let turned_back = self.rollback().filter(|(_, details)| {
            leg.request.step == LegNumber::UPGRADE && details.cause == RollbackCause::Planned
        });
        let from = leg.request.requested_at;
        let to = leg.reached().or(turned_back.map(|(rollback, _)| rollback.request.requested_at))?;
        let is_blurred = self.gaps.iter().any(|gap| {
            gap.to > from && gap.from < to && (gap.clock_jump || between(gap.to, to) < CATCH_UP)
        });
        (!is_blurred).then(|| between(from, to))
    }
}

/// What is seen this soon after a gap may have happened in it.
const CATCH_UP: Duration = Duration::from_secs(15);
