//! What is remembered of rounds once their entries are gone. Its size does not grow with their number.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::{Outcome, Round, Verdict};
use crate::config::RebootMode;

/// Upper bounds, in seconds, of `Totals::recoveries`. Stored, so they cannot change.
pub const RECOVERY_BUCKETS: [u32; 8] = [15, 30, 60, 120, 180, 300, 600, 1200];

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Totals {
    /// Rounds that have ended.
    pub rounds: BTreeMap<Verdict, u64>,
    /// Why the latest round with each bad verdict got it.
    pub reasons: BTreeMap<Verdict, String>,
    pub reboots: BTreeMap<RebootMode, BTreeMap<Outcome, u64>>,
    pub holds: BTreeMap<String, u64>,
    /// Confirmed reboots by `RECOVERY_BUCKETS`, and last those slower than any; not cumulative.
    pub recoveries: [u64; 9],
    pub recovery_millis: u64,
    /// Of outages that have ended and that count.
    pub outage_millis: BTreeMap<String, u64>,
    /// In rising order of `percent`.
    pub sweep: Vec<SweepPoint>,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct SweepPoint {
    pub percent: u8,
    pub came_back: u64,
    pub did_not: u64,
    /// Rounds that never rolled back from this point.
    pub missed: u64,
}

fn bump(count: &mut u64, by: u128) {
    *count = count.saturating_add(u64::try_from(by).unwrap_or(u64::MAX));
}

impl Totals {
    pub fn rounds_ended(&self) -> u64 {
        self.rounds.values().fold(0, |sum, count| sum.saturating_add(*count))
    }

    pub fn add(&mut self, round: &Round) {
        for reboot in &round.reboots {
            if let Some(outcome) = reboot.outcome() {
                bump(
                    self.reboots.entry(reboot.intent.mode).or_default().entry(outcome).or_default(),
                    1,
                );
            }
            if let Some(recovery) = reboot.recovery() {
                let bucket = RECOVERY_BUCKETS
                    .iter()
                    .filter(|bound| recovery.as_secs_f64() > f64::from(**bound))
                    .count();
                self.recoveries.get_mut(bucket).into_iter().for_each(|count| bump(count, 1));
                bump(&mut self.recovery_millis, recovery.as_millis());
            }
        }
        for hold in &round.holds {
            bump(self.holds.entry(hold.reason.clone()).or_default(), 1);
        }
        let probes =
            round.outages.iter().map(|outage| &outage.probe).chain(round.omitted_outages.keys());
        for probe in probes.collect::<std::collections::BTreeSet<_>>() {
            let ended = round.downtime(probe, jiff::Timestamp::MIN);
            bump(self.outage_millis.entry(probe.clone()).or_default(), ended.as_millis());
        }
        if round.ended.is_some() {
            self.add_ending(round);
        }
    }

    fn add_ending(&mut self, round: &Round) {
        let verdict = round.verdict();
        bump(self.rounds.entry(verdict).or_default(), 1);
        if let Some(check) =
            round.checks.iter().find(|check| check.result == verdict && verdict != Verdict::Pass)
        {
            self.reasons.insert(verdict, format!("round {}: {}", round.plan.number, check.message));
        }
        let Some(percent) = round.requested_percent().filter(|_| round.plan.sweep) else { return };
        let index = self.sweep.partition_point(|point| point.percent < percent);
        if self.sweep.get(index).is_none_or(|point| point.percent != percent) {
            self.sweep.insert(index, SweepPoint { percent, ..SweepPoint::default() });
        }
        let Some(point) = self.sweep.get_mut(index) else { return };
        let on_point = round
            .check(&super::CheckKind::RollbackPoint)
            .is_some_and(|c| c.result == Verdict::Pass);
        match (on_point, round.converged()) {
            (false, _) => bump(&mut point.missed, 1),
            (true, true) => bump(&mut point.came_back, 1),
            (true, false) => bump(&mut point.did_not, 1),
        }
    }
}
