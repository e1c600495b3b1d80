//! The moments of a round at which a fault counts, and which of them each fault has hit.

use std::collections::BTreeSet;
use std::ops::RangeInclusive;

use jiff::Timestamp;

use super::{FaultRecord, Leg, PlannedLeg, Round, Timestamped};

impl Leg {
    /// In a leg that asks for a change, only while that is being made. `until` is when the next leg began.
    fn period_that_counts(&self, until: Timestamp) -> Option<RangeInclusive<Timestamp>> {
        let Self::Request(leg) = self else { return Some(self.began()..=until) };
        let ends = [leg.change_ended, leg.pools_done_at(), Some(until)];
        Some(leg.change_began?..=ends.into_iter().flatten().min()?)
    }
}

impl FaultRecord {
    /// The first and the last time at which it is known to have been in effect.
    fn period_in_effect(&self) -> Option<RangeInclusive<Timestamp>> {
        let acted = self.acted?;
        // A process that was killed is away until another runs.
        let last_seen = self.healed.as_ref().and_then(|Timestamped { value, .. }| {
            if self.intent.seconds.is_some() { value.last_seen } else { Some(value.time) }
        });
        Some(acted..=last_seen.unwrap_or(acted).max(acted))
    }
}

impl Round {
    /// The current leg and since when faults count in it, if one that is in effect now would.
    pub fn faults_count_since(&self) -> Option<(PlannedLeg, Timestamp)> {
        let leg = self.legs.last()?;
        let period = leg.period_that_counts(Timestamp::MAX)?;
        (*period.end() == Timestamp::MAX).then(|| (leg.role(), *period.start()))
    }

    /// A node says when its fault held only once that is over, so those times are compared afterwards.
    pub fn legs_hit_by(&self, fault: &FaultRecord) -> BTreeSet<PlannedLeg> {
        let ends = self.legs.iter().skip(1).map(Leg::began).chain([Timestamp::MAX]);
        let hit = self.legs.iter().zip(ends).filter(|(leg, until)| {
            let both = leg.period_that_counts(*until).zip(fault.period_in_effect());
            both.is_some_and(|(leg, held)| leg.start() <= held.end() && held.start() <= leg.end())
        });
        hit.map(|(leg, _)| leg.role()).chain(fault.seen_in.iter().copied()).collect()
    }

    /// The fault that the next leg's request waits for, once it has been requested.
    pub fn fault_that_goes_first(&self) -> Option<&FaultRecord> {
        let since = self.fault_goes_first.as_ref()?.at;
        self.faults.last().filter(|fault| fault.requested >= since)
    }
}
