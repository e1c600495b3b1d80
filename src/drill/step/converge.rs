//! Following a request until it is accepted and has reached its target. Each has its limit and its check.

use std::time::Duration;

use jiff::Timestamp;

use super::{Step, StepInputs};
use crate::common::time::{between, format_duration, format_time};
use crate::config::API_PROBE_NEW;
use crate::drill::stall;
use crate::journal::{
    CheckId, CheckResult, Direction, Event, Leg, LegNumber, PlannedLeg, RequestLeg, RequestState,
    Timestamped, Verdict,
};
use crate::targets::RequestStatus;

/// How long after the API's return the watches may take to bring what they missed.
const WATCH_CATCH_UP: Duration = Duration::from_secs(15);

impl StepInputs<'_> {
    pub(super) fn describe_goal(&self, leg: &RequestLeg) -> String {
        match leg.request.direction {
            _ if leg.request.step == LegNumber::RETRY && self.round.plan.retries => {
                format!("the second upgrade to {}", self.status.to.label())
            }
            Direction::Upgrade => format!("the upgrade to {}", self.status.to.label()),
            _ => format!("the rollback to {}", leg.request.from.label()),
        }
    }

    pub(super) fn record_accepted_or_reached(&self, leg: &RequestLeg) -> Option<Step> {
        let requested = leg.request.requested_at;
        let events = match self.status.request {
            RequestStatus::Working | RequestStatus::Failed(_) | RequestStatus::Reached(_)
                if leg.accepted().is_none() =>
            {
                let message = format!("{} was accepted", self.describe_goal(leg));
                let check = self.check_result_event(CheckId::Accepted, Verdict::Pass, message);
                vec![check, Event::Accepted { to: self.status.to.clone() }]
            }
            RequestStatus::Reached(said) if leg.reached().is_none() => {
                let upgrade = &self.drill.upgrade;
                let goal = self.describe_goal(leg);
                let in_time = |kind, limit| {
                    let (result, message) = self.judge_timing(&goal, requested, limit, said);
                    self.check_result_event(kind, result, message)
                };
                let overdue = upgrade
                    .expect_within
                    .filter(|expected| between(requested, self.now) > *expected);
                let mut events = vec![in_time(CheckId::Completed, upgrade.timeout)];
                events.extend(overdue.map(|expected| in_time(CheckId::Timely, expected)));
                events.push(Event::Reached);
                events
            }
            _ => return None,
        };
        Some(Step::Record(events))
    }

    /// The result for something that is done. If that was seen only after its limit, the cluster's own
    /// time for it decides.
    pub(super) fn judge_timing(
        &self,
        what: &str,
        start: Timestamp,
        limit: Duration,
        said: Option<Timestamp>,
    ) -> (Verdict, String) {
        let Self { run, round, .. } = *self;
        let seen = run.elapsed(start, self.now);
        let by_server = |end| between(round.to_server_time(start), end);
        let took = match said {
            _ if between(start, self.now) <= limit => Some(seen),
            // Our clock jumped, or this machine slept. Pass only if the server's clock agrees.
            _ if seen <= limit => Some(by_server(said.unwrap_or(round.to_server_time(self.now))))
                .filter(|took| *took <= limit),
            Some(said) => Some(by_server(said)),
            None => (run.elapsed(start, self.last_observed_time()) > limit).then_some(seen),
        };
        let within = took.map(|took| took <= limit);
        let limit = format_duration(limit);
        let took = took.map(format_duration).unwrap_or_default();
        match within {
            Some(true) => (Verdict::Pass, format!("{what} completed in {took}")),
            Some(false) => {
                (Verdict::Fail, format!("{what} took {took}, over the limit of {limit}"))
            }
            None => {
                (Verdict::Inconclusive, format!("{what} completed unobserved, maybe after {limit}"))
            }
        }
    }

    /// Now, unless a gap or an API outage has only just ended. What we see now may date from its start.
    fn last_observed_time(&self) -> Timestamp {
        let gaps = self.round.gaps.iter().map(|gap| (gap.to, gap.from));
        let outages = self.round.outages_of(API_PROBE_NEW);
        let outages = outages.map(|outage| (outage.to.unwrap_or(self.now), outage.from));
        let mut spans = Vec::from_iter(gaps.chain(outages));
        spans.sort();
        spans.into_iter().rfold(self.now, |time, (to, from)| {
            if between(to, time) <= WATCH_CATCH_UP { time.min(from) } else { time }
        })
    }

    pub(super) fn await_leg_progress(&self, leg: &RequestLeg) -> Step {
        match &leg.state {
            RequestState::Sent { refusal } => self.await_acceptance(leg, refusal.as_ref()),
            RequestState::InProgress { .. } => self.await_target_version(leg),
            // After interference the cluster cannot match its inventory, so skip the settle period.
            _ if self.round.was_interfered_with() => self.conclude_round(),
            RequestState::UpdatingPools { reached, pools, .. } => {
                self.await_pools(*reached, *pools)
            }
            _ if let Some(Leg::Hold(hold)) = self.round.legs.last() => self.step_for_hold(hold),
            // The hold has a settle period of its own.
            _ if self.round.next_planned_leg() == Some(PlannedLeg::Hold) => self.begin_next_leg(),
            RequestState::RolledOut { settle, .. } => {
                self.step_for_settle_period(settle, &self.describe_goal(leg))
            }
        }
    }

    fn await_acceptance(&self, leg: &RequestLeg, refusal: Option<&Timestamped<String>>) -> Step {
        let goal = self.describe_goal(leg);
        let timeout = self.drill.upgrade.accept_timeout;
        let mut limit = self.run.deadline_after(leg.request.requested_at, timeout);
        let withdrawable = leg.request.direction == Direction::Upgrade;
        let why = match (&self.status.request, refusal) {
            (RequestStatus::Refused { message, grace }, Some(Timestamped { at, .. })) => {
                if withdrawable {
                    limit = limit.min(self.run.deadline_after(*at, *grace));
                }
                format!("the cluster refused {goal}: {message}")
            }
            _ => format!("the cluster did not accept {goal} within {}", format_duration(timeout)),
        };
        self.after_deadline(limit, CheckId::Accepted, || {
            if withdrawable {
                return self.withdraw_refused_upgrade(leg, why);
            }
            // Withdrawing a rollback would start the upgrade again.
            self.fail(CheckId::Accepted, format!("{why} (the request stands)"))
        })
    }

    fn await_target_version(&self, leg: &RequestLeg) -> Step {
        let goal = self.describe_goal(leg);
        let timeout = self.drill.upgrade.timeout;
        if let RequestStatus::Failed(why) = &self.status.request {
            return self.fail(CheckId::Completed, format!("{goal} failed: {why}"));
        }
        if let Some(step) = self.await_orphaned_upgrade(leg) {
            return step;
        }
        let requested = leg.request.requested_at;
        let limit = self.run.deadline_after(requested, timeout);
        // What moved in a gap may not have been recorded, so the time starts again after one.
        let moved = stall::last_movement_time(self.round, requested);
        let stalls_at = |stall| self.run.deadline_after(moved.max(self.run.resumed), stall);
        let stall = self.drill.upgrade.stall_timeout.filter(|stall| stalls_at(*stall) < limit);
        self.after_deadline(stall.map_or(limit, stalls_at), CheckId::Completed, || {
            let headline = if let Some(stall) = stall.map(format_duration) {
                let moved = format_time(moved);
                format!("{goal} has stalled: nothing has moved for {stall}, since {moved}")
            } else {
                let timeout = format_duration(timeout);
                let moved = format_time(self.round.last_progress_time(requested));
                format!("{goal} did not complete within {timeout}, and last moved at {moved}")
            };
            let message = format!("{headline}: {}", self.status.describe_pending());
            let check = self.drill.check_result(CheckId::Completed, Verdict::Fail, message);
            let headline = self.status.pending_components().first().map(|_| headline);
            Step::Record(vec![Event::Checked(CheckResult { headline, ..check })])
        })
    }
}
