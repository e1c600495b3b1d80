//! Time that nobody observed, and how limits are measured across it.

use std::time::Duration;

use jiff::{SignedDuration, Timestamp};

use super::{Round, Run, UnobservedPeriod};
use crate::common::time::{after, between};

impl Run {
    fn clock_jumps(&self) -> impl Iterator<Item = &UnobservedPeriod> {
        self.gaps.iter().filter(|gap| gap.clock_jump)
    }

    /// The time at which `span` has passed since `start`, not counting jumps of the wall clock.
    pub fn deadline_after(&self, start: Timestamp, span: Duration) -> Timestamp {
        self.clock_jumps().fold(after(start, span), |limit, jump| {
            if jump.from < limit { after(limit, jump.overlap(start, jump.to)) } else { limit }
        })
    }

    /// The time from `from` to `to`, not counting jumps of the wall clock.
    pub fn elapsed(&self, from: Timestamp, to: Timestamp) -> Duration {
        let jumps = self.clock_jumps().map(|jump| jump.overlap(from, to));
        jumps.fold(between(from, to), Duration::saturating_sub)
    }

    /// The time from `from` to `to`, not counting gaps.
    pub fn observed_time(&self, from: Timestamp, to: Timestamp) -> Duration {
        let gaps = self.gaps.iter().map(|gap| gap.overlap(from, to));
        gaps.fold(between(from, to), Duration::saturating_sub)
    }

    /// The time at which a resumed run's clock starts. Every process of a run shares the API
    /// server's clock, so that overrules a `wall` clock that is far from it.
    pub fn resume_time(&self, wall: Timestamp, server: Option<Timestamp>) -> Timestamp {
        let compared = self.rounds.last().filter(|round| round.plan.inventory.is_some());
        let by_server = compared.zip(server).and_then(|(round, server)| {
            let time = server.checked_sub(round.server_clock_lead(Timestamp::MAX)).ok()?;
            // The last process may have died before it compared the clocks again.
            let since = round.server_clock.last().map_or(round.started, |reading| reading.at);
            let unknown = between(since, self.last_entry) - self.elapsed(since, self.last_entry);
            let behind = between(time, self.last_entry) > CLOCKS_AGREE;
            Some(if behind { after(time, unknown) } else { time })
        });
        let far = |time: &Timestamp| time.duration_since(wall).unsigned_abs() > CLOCKS_AGREE;
        by_server.filter(far).unwrap_or(wall).max(self.last_entry)
    }
}

/// Clocks that differ by less than this agree. The `Date` header has whole seconds and can be late.
pub const CLOCKS_AGREE: Duration = Duration::from_secs(10);

impl Round {
    /// How far the API server's clock was ahead of the run's.
    pub fn server_clock_lead(&self, at: Timestamp) -> SignedDuration {
        let known = self.server_clock.iter().rfind(|reading| reading.at <= at);
        SignedDuration::from_secs(known.map_or(0, |reading| reading.value))
    }

    /// Converts `at` from the run's clock to the API server's.
    pub fn to_server_time(&self, at: Timestamp) -> Timestamp {
        at.checked_add(self.server_clock_lead(at)).unwrap_or(at)
    }
}
