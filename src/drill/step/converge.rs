//! Following a request until it is accepted and has reached its target. Each has its limit and its check.

use std::time::Duration;

use jiff::Timestamp;

use super::{Situation, Step};
use crate::{
    config::API_PROBE_NEW,
    drill::{
        state::{CheckKind, Direction, Event, Leg, Since, Verdict},
        target::Standing,
        time::{between, human, stamp},
    },
};

/// How long after the API's return the watches may take to bring what they missed.
const TO_CATCH_UP: Duration = Duration::from_secs(15);

impl Situation<'_> {
    pub(super) fn goal(&self, leg: &Leg) -> String {
        match leg.mark.direction {
            Direction::Upgrade => format!("the upgrade to {}", self.reading.to.label()),
            _ => format!("the rollback to {}", leg.mark.from.label()),
        }
    }

    /// Records that the request was accepted, or reached its target.
    pub(super) fn milestone(&self, leg: &Leg) -> Option<Step> {
        let requested = leg.mark.requested_at;
        let events = match self.reading.standing {
            Standing::Working | Standing::Failed(_) | Standing::Reached(_)
                if leg.accepted.is_none() =>
            {
                let message = format!("{} was accepted", self.goal(leg));
                vec![
                    self.check(CheckKind::Accepted, Verdict::Pass, message),
                    Event::Accepted { to: self.reading.to.clone() },
                ]
            }
            Standing::Reached(said) if leg.reached.is_none() => {
                let (upgrade, goal) = (&self.drill.upgrade, self.goal(leg));
                let in_time = |kind, limit| {
                    let (result, message) = self.in_time(&goal, requested, limit, said);
                    self.check(kind, result, message)
                };
                let overdue = upgrade.expect_within.filter(|it| between(requested, self.now) > *it);
                let mut events = vec![in_time(CheckKind::Completed, upgrade.timeout)];
                events.extend(overdue.map(|expected| in_time(CheckKind::Timely, expected)));
                events.push(Event::Reached);
                events
            }
            _ => return None,
        };
        Some(Step::Record(events))
    }

    /// The result for something that is done. If that was seen only after its limit, the cluster's own
    /// time for it decides.
    pub(super) fn in_time(
        &self,
        what: &str,
        start: Timestamp,
        limit: Duration,
        said: Option<Timestamp>,
    ) -> (Verdict, String) {
        let (run, round) = (self.run, self.round);
        let seen = run.elapsed(start, self.now);
        let by_server = |end| between(round.server_time(start), end);
        let took = match said {
            _ if between(start, self.now) <= limit => Some(seen),
            // Only the server's clock can tell a jump of ours from a sleep, and it may have jumped too.
            _ if seen <= limit => Some(by_server(said.unwrap_or(round.server_time(self.now))))
                .filter(|it| *it <= limit),
            Some(said) => Some(by_server(said)),
            None => (run.elapsed(start, self.last_in_sight()) > limit).then_some(seen),
        };
        match took {
            Some(took) if took <= limit => {
                (Verdict::Pass, format!("{what} completed in {}", human(took)))
            }
            Some(took) => (
                Verdict::Fail,
                format!("{what} took {}, over the limit of {}", human(took), human(limit)),
            ),
            None => (
                Verdict::Inconclusive,
                format!("{what} completed, but nobody saw if within {}", human(limit)),
            ),
        }
    }

    /// Now, unless a gap or an outage of the API has only just ended: what is news may date from then.
    fn last_in_sight(&self) -> Timestamp {
        let gaps = self.round.gaps.iter().map(|gap| (gap.to, gap.from));
        let outages = self.round.outages.iter().filter(|it| it.probe == API_PROBE_NEW);
        let mut spans: Vec<_> =
            gaps.chain(outages.map(|it| (it.to.unwrap_or(self.now), it.from))).collect();
        spans.sort();
        spans.into_iter().rfold(self.now, |time, (to, from)| {
            if between(to, time) <= TO_CATCH_UP { time.min(from) } else { time }
        })
    }

    pub(super) fn converge(&self, leg: &Leg) -> Step {
        match *leg {
            Leg { accepted: None, .. } => self.await_acceptance(leg),
            Leg { reached: None, .. } => self.await_target(leg),
            // What was lost cannot settle, and the rest is back.
            _ if self.round.was_interfered_with() => self.conclude(),
            Leg { pools_done: None, reached: Some(reached), .. } => self.await_pools(leg, reached),
            _ if self.round.reboot_in_flight().is_some() => Step::Wait(None),
            _ if self.round.lost_node().is_some() => self.conclude(),
            Leg { settled: None, pools_done: Some(pools_done), .. } => self.settle(leg, pools_done),
            _ if self.hop_is_owed(leg) => self.request_upgrade(3),
            _ => self.conclude(),
        }
    }

    fn hop_is_owed(&self, leg: &Leg) -> bool {
        let as_planned = self
            .round
            .rollback()
            .is_some_and(|(_, it)| it.cause == crate::drill::state::RollbackCause::Planned);
        self.round.plan.redo
            && leg.mark.step == 2
            && as_planned
            && self.round.converged()
            && !self.run.aborted
    }

    fn await_acceptance(&self, leg: &Leg) -> Step {
        let (goal, timeout) = (self.goal(leg), self.drill.upgrade.accept_timeout);
        let mut limit = self.run.limit(leg.mark.requested_at, timeout);
        let withdrawable = leg.mark.direction == Direction::Upgrade;
        let why = match (&self.reading.standing, &leg.refusal) {
            (Standing::Refused { words, patience }, Some(Since { at, .. })) => {
                if withdrawable {
                    limit = limit.min(self.run.limit(*at, *patience));
                }
                format!("the cluster refused {goal}: {words}")
            }
            _ => format!("the cluster did not accept {goal} within {}", human(timeout)),
        };
        self.unless_passed(limit, CheckKind::Accepted, || match withdrawable {
            true => self.withdraw(leg, why),
            // Withdrawing a rollback would start the upgrade again.
            false => self.fail(CheckKind::Accepted, format!("{why} (the request stands)")),
        })
    }

    fn await_target(&self, leg: &Leg) -> Step {
        let (goal, timeout) = (self.goal(leg), self.drill.upgrade.timeout);
        if let Standing::Failed(why) = &self.reading.standing {
            return self.fail(CheckKind::Completed, format!("{goal} failed: {why}"));
        }
        self.unless_passed(
            self.run.limit(leg.mark.requested_at, timeout),
            CheckKind::Completed,
            || {
                let moved = self
                    .round
                    .progress
                    .last()
                    .map_or(leg.mark.requested_at, |it| it.at.max(leg.mark.requested_at));
                let (timeout, moved, stuck) = (human(timeout), stamp(moved), self.reading.stuck());
                self.fail(
                CheckKind::Completed,
                format!(
                    "{goal} did not complete within {timeout}, and last moved at {moved}: {stuck}"
                ),
            )
            },
        )
    }
}
