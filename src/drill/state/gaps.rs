//! Time that nobody observed, and how limits are measured across it.

use std::time::Duration;

use jiff::{SignedDuration, Timestamp};

use super::{Event, Round, Run};
use crate::drill::time::{after, between};

/// A stretch of time that nobody observed.
#[derive(Debug, Clone, Copy)]
pub struct Gap {
    pub from: Timestamp,
    pub to: Timestamp,
    /// The wall clock jumped, so it may not have passed at all.
    pub clock_jump: bool,
}

impl Gap {
    pub fn share_of(&self, from: Timestamp, to: Timestamp) -> Duration {
        between(self.from.max(from), self.to.min(to))
    }
}

impl Event {
    /// The gap that this entry, made `at` its end, tells of.
    pub fn gap(&self, at: Timestamp) -> Option<Gap> {
        let (since, clock_jump) = match *self {
            Self::Resumed { unobserved_since, .. } => (unobserved_since, false),
            Self::Unobserved { since, clock_jump } => (since, clock_jump),
            _ => return None,
        };
        Some(Gap { from: since.min(at), to: at, clock_jump })
    }
}

impl Run {
    fn clock_jumps(&self) -> impl Iterator<Item = &Gap> {
        self.gaps.iter().filter(|gap| gap.clock_jump)
    }

    /// When `span` will have passed since `start`, jumps of the wall clock aside.
    pub fn limit(&self, start: Timestamp, span: Duration) -> Timestamp {
        self.clock_jumps().fold(after(start, span), |limit, jump| match jump.from < limit {
            true => after(limit, jump.share_of(start, jump.to)),
            false => limit,
        })
    }

    /// The time between the two, jumps of the wall clock aside.
    pub fn elapsed(&self, from: Timestamp, to: Timestamp) -> Duration {
        let jumps = self.clock_jumps().map(|jump| jump.share_of(from, to));
        jumps.fold(between(from, to), Duration::saturating_sub)
    }

    /// The time between the two in which a process was watching.
    pub fn observed(&self, from: Timestamp, to: Timestamp) -> Duration {
        let gaps = self.gaps.iter().map(|gap| gap.share_of(from, to));
        gaps.fold(between(from, to), Duration::saturating_sub)
    }

    /// The time to go on from. The API server's clock is the one that every process of a run shares, so
    /// it overrules a `wall` clock that is far from it.
    pub fn resume_time(&self, wall: Timestamp, server: Option<Timestamp>) -> Timestamp {
        let compared = self.rounds.last().filter(|round| round.plan.inventory.is_some());
        let by_server = compared.zip(server).and_then(|(round, server)| {
            let time = server.checked_sub(round.server_ahead(Timestamp::MAX)).ok()?;
            // The last process may have died before it compared the clocks again.
            let since = round.server_clock.last().map_or(round.started, |it| it.at);
            let unknown = between(since, self.last_entry) - self.elapsed(since, self.last_entry);
            let behind = between(time, self.last_entry) > CLOCKS_AGREE;
            Some(if behind { after(time, unknown) } else { time })
        });
        let far = |time: &Timestamp| time.duration_since(wall).unsigned_abs() > CLOCKS_AGREE;
        by_server.filter(far).unwrap_or(wall).max(self.last_entry)
    }
}

/// Clocks that differ by less are taken to agree. The `Date` header is in whole seconds, and can be late.
pub const CLOCKS_AGREE: Duration = Duration::from_secs(10);

impl Round {
    /// How far the API server's clock was ahead of the run's.
    pub fn server_ahead(&self, at: Timestamp) -> SignedDuration {
        let known = self.server_clock.iter().rfind(|it| it.at <= at);
        SignedDuration::from_secs(known.map_or(0, |it| it.value))
    }

    /// `at`, as the cluster would have stamped it.
    pub fn server_time(&self, at: Timestamp) -> Timestamp {
        at.checked_add(self.server_ahead(at)).unwrap_or(at)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_jump_of_the_clock_moves_a_limit_and_a_restart_does_not() {
        let at = |second| Timestamp::from_second(second).unwrap();
        let gap = |from, to, clock_jump| Gap { from: at(from), to: at(to), clock_jump };
        let gaps = vec![gap(10, 20, false), gap(30, 1030, true), gap(1100, 5000, true)];
        let (run, minute) = (Run { gaps, ..Run::default() }, Duration::from_secs(60));
        assert_eq!(run.limit(at(0), minute), at(1060));
        assert_eq!(run.limit(at(1030), minute), at(1090));
        assert_eq!(run.elapsed(at(0), at(1060)), minute);
        assert_eq!(run.observed(at(0), at(1070)), minute);
    }
}
