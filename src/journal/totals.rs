//! The totals that remain of pruned rounds. Their size does not grow with the number of rounds.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::{CheckId, Direction, FaultOutcome, Round, Verdict};

/// Upper bounds, in seconds, of `FaultTotals::recoveries`. Stored counts depend on them.
pub const RECOVERY_BUCKETS: [u32; 8] = [15, 30, 60, 120, 180, 300, 600, 1200];

/// The same for `LegTotals::counts`.
pub const LEG_BUCKETS: [u32; 8] = [30, 60, 300, 900, 1800, 3600, 7200, 14400];

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct RunTotals {
    /// Rounds that have ended.
    pub rounds: BTreeMap<Verdict, u64>,
    /// For each verdict other than a pass, the reason of the latest round that had it.
    pub reasons: BTreeMap<Verdict, String>,
    /// By kind of fault.
    pub faults: BTreeMap<String, FaultTotals>,
    pub holds: BTreeMap<String, u64>,
    /// By probe, the total length of the counted outages that have ended.
    pub outage_millis: BTreeMap<String, u64>,
    /// In rising order of `percent`.
    pub sweep: Vec<RollbackPointTotals>,
    /// By ID, the results in the rounds that have ended.
    pub checks: BTreeMap<String, BTreeMap<Verdict, u64>>,
    pub upgrades: LegDurationHistogram,
    pub rollbacks: LegDurationHistogram,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct RollbackPointTotals {
    pub percent: u8,
    pub came_back: u64,
    pub did_not: u64,
    /// Rounds that never rolled back from this point.
    pub missed: u64,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct FaultTotals {
    /// By mode.
    pub outcomes: BTreeMap<String, BTreeMap<FaultOutcome, u64>>,
    /// Non-cumulative counts for each of `RECOVERY_BUCKETS`, and a last one for slower recoveries.
    pub recoveries: [u64; 9],
    pub recovery_millis: u64,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct LegDurationHistogram {
    pub counts: [u64; 9],
    pub millis: u64,
}

fn add_to_histogram(time: Duration, bounds: [u32; 8], counts: &mut [u64; 9], millis: &mut u64) {
    let below = bounds.iter().filter(|bound| time.as_secs_f64() > f64::from(**bound));
    counts.get_mut(below.count()).into_iter().for_each(|count| add_saturating(count, 1));
    add_saturating(millis, time.as_millis());
}

fn add_saturating(count: &mut u64, by: u128) {
    *count = count.saturating_add(u64::try_from(by).unwrap_or(u64::MAX));
}

impl RunTotals {
    pub fn rounds_ended(&self) -> u64 {
        self.rounds.values().fold(0, |sum, count| sum.saturating_add(*count))
    }

    pub fn of_round(round: &Round) -> Self {
        let mut totals = Self::default();
        totals.add_round(round);
        totals
    }

    /// How many faults of the `wanted` kinds had each outcome.
    pub fn fault_outcome_counts(&self, wanted: impl Fn(&str) -> bool) -> [(FaultOutcome, u64); 3] {
        let kinds = self.faults.iter().filter(|(kind, _)| wanted(kind));
        let of_modes = Vec::from_iter(kinds.flat_map(|(_, totals)| totals.outcomes.values()));
        FaultOutcome::ALL.map(|outcome| {
            let counts = of_modes.iter().filter_map(|counts| counts.get(&outcome));
            (outcome, counts.copied().fold(0, u64::saturating_add))
        })
    }

    pub fn add_round(&mut self, round: &Round) {
        for fault in &round.faults {
            let Some(outcome) = fault.outcome() else { continue };
            let FaultTotals { outcomes, recoveries, recovery_millis } =
                self.faults.entry(fault.intent.kind.clone()).or_default();
            let of_mode = outcomes.entry(fault.intent.mode.clone()).or_default();
            add_saturating(of_mode.entry(outcome).or_default(), 1);
            if let Some(time) = fault.recovery_time() {
                add_to_histogram(time, RECOVERY_BUCKETS, recoveries, recovery_millis);
            }
        }
        for hold in &round.holds {
            add_saturating(self.holds.entry(hold.reason.clone()).or_default(), 1);
        }
        for probe in round.probes_with_outages() {
            let ended = round.downtime(probe, jiff::Timestamp::MIN);
            add_saturating(self.outage_millis.entry(probe.clone()).or_default(), ended.as_millis());
        }
        if round.ended.is_some() {
            self.add_ended_round(round);
        }
    }

    fn add_ended_round(&mut self, round: &Round) {
        let verdict = round.verdict();
        add_saturating(self.rounds.entry(verdict).or_default(), 1);
        for check in &round.checks {
            let results = self.checks.entry(check.kind.id()).or_default();
            add_saturating(results.entry(check.result).or_default(), 1);
        }
        let legs =
            [(Direction::Upgrade, &mut self.upgrades), (Direction::Rollback, &mut self.rollbacks)];
        for (direction, LegDurationHistogram { counts, millis }) in legs {
            if let Some(time) = round.leg_duration(direction) {
                add_to_histogram(time, LEG_BUCKETS, counts, millis);
            }
        }
        if let Some(check) = round.deciding_check() {
            self.reasons.insert(verdict, format!("round {}: {}", round.plan.number, check.message));
        }
        let Some(percent) = round.planned_percent().filter(|_| round.plan.sweep) else { return };
        let index = self.sweep.partition_point(|point| point.percent < percent);
        if self.sweep.get(index).is_none_or(|point| point.percent != percent) {
            self.sweep.insert(index, RollbackPointTotals { percent, ..Default::default() });
        }
        let Some(point) = self.sweep.get_mut(index) else { return };
        let on_point =
            round.check(&CheckId::RollbackPoint).is_some_and(|c| c.result == Verdict::Pass);
        match (on_point, round.has_converged()) {
            (false, _) => add_saturating(&mut point.missed, 1),
            (true, true) => add_saturating(&mut point.came_back, 1),
            (true, false) => add_saturating(&mut point.did_not, 1),
        }
    }
}
