//! Ends a leg that can no longer succeed: the API is gone, or the rollback is always refused in one way.

use std::time::Duration;

use jiff::Timestamp;

use super::{Step, StepInputs};
use crate::common::time::{after, format_duration, format_time};
use crate::config::{API_PROBE_NEW, API_PROBE_REUSED};
use crate::drill::api_loss::api_lost_at;
use crate::drill::stall;
use crate::journal::{
    CheckId, Direction, Event, FaultEnd, FaultEvent, FaultOutcome, OutageCause, ProgramOutcome,
    RepeatedError, RequestLeg,
};

/// A failure this close to an outage or a fault is put down to that.
pub const NEAR_TROUBLE: Duration = Duration::from_secs(30);

impl StepInputs<'_> {
    /// The start and the end of each outage of the API, fault, and time that nobody observed.
    pub(super) fn troubles(&self) -> impl Iterator<Item = (Timestamp, Option<Timestamp>)> {
        let round = self.round;
        let outages =
            [API_PROBE_NEW, API_PROBE_REUSED].into_iter().flat_map(|probe| round.outages_of(probe));
        let faults = round.faults.iter().map(|fault| (fault.requested, fault.ended_at()));
        let gaps = round.gaps.iter().map(|gap| (gap.from, Some(gap.to)));
        outages.map(|outage| (outage.from, outage.to)).chain(faults).chain(gaps)
    }

    /// Only the time counts in which no trouble was near, and in which no rollout could have cured it.
    pub(super) fn is_error_final(&self, error: &RepeatedError) -> bool {
        let calm = self.troubles().map(|(_, to)| after(to.unwrap_or(self.now), NEAR_TROUBLE));
        let mut since = calm.fold(error.first, Timestamp::max);
        if !error.is_invalid_request() {
            since = since.max(stall::last_movement_time(self.round, error.first));
        }
        error.is_final(self.run.elapsed(since, error.last))
    }

    /// `None` while the API may still come back, and where an undo has yet to be tried.
    pub(super) fn step_for_lost_api(&self) -> Option<Step> {
        let Self { drill, run, round, now, .. } = *self;
        api_lost_at(drill, run, round).filter(|lost| *lost <= now)?;
        let outage = round.open_outage(API_PROBE_NEW)?;
        let is_ours = outage.cause == OutageCause::OurSide;
        let away = format!(
            "the API has not answered for {}, since {} ({})",
            format_duration(run.elapsed(outage.from, now)),
            format_time(outage.from),
            outage.error
        );
        if let Some(fault) = round.fault_in_flight() {
            let end = FaultEnd::new(FaultOutcome::NotRecovered, away);
            let end = FaultEvent::Ended(FaultEnd { observer: is_ours, ..end });
            return Some(Step::Record(vec![Event::fault(&fault.name, end)]));
        }
        let leg = round.last_request_leg();
        let may_undo = drill.upgrade_programs().is_some()
            && drill.missing_for_rollback().is_none()
            && !round.is_going_back();
        let is_undo_due = may_undo && leg.is_some_and(|leg| leg.rollback_due.is_some());
        if round.halted.is_some() || is_undo_due {
            return (!may_undo).then(|| self.conclude_round());
        }
        let id = match round.legs.last() {
            _ if is_ours => CheckId::Access,
            None => CheckId::Accepted,
            Some(leg) if leg.settle_period().is_some() => CheckId::Settled,
            Some(_) => CheckId::Completed,
        };
        Some(self.fail(id, format!("{away}. {}", self.describe_last_events())))
    }

    /// What the drill was doing, for a verdict that cannot read the cluster.
    pub(super) fn describe_last_events(&self) -> String {
        let round = self.round;
        let mut events = Vec::new();
        if let Some(leg) = round.last_request_leg() {
            let goal = self.describe_goal(leg);
            events.push((leg.request.requested_at, format!("{goal} was requested")));
            events.extend(leg.reached().map(|at| (at, format!("{goal} completed"))));
            events.extend(self.last_program_event(leg));
        }
        events.extend(round.faults.last().map(|fault| {
            (
                fault.requested,
                format!("fault {} began on {}", fault.name, fault.intent.victim_name()),
            )
        }));
        events.extend(round.progress.last().map(|step| {
            (step.at, format!("{} of {} were updated", step.value.updated, step.value.total))
        }));
        if events.is_empty() {
            events.push((round.started, "the round began".to_owned()));
        }
        events.sort_by_key(|(at, _)| *at);
        let events = events.iter().map(|(at, what)| format!("at {}, {what}", format_time(*at)));
        let owed = round.last_request_leg().filter(|leg| match leg.request.direction {
            Direction::Upgrade => {
                !round.is_last_leg(leg) && self.drill.upgrade_programs().is_none()
            }
            _ => leg.reached().is_none(),
        });
        let advice = owed.map_or("", |_| ". The rollback is not done: finish it by hand");
        format!("What last happened: {}{advice}", Vec::from_iter(events).join("; "))
    }

    fn last_program_event(&self, leg: &RequestLeg) -> Option<(Timestamp, String)> {
        let name = self.program_name(leg)?;
        let program = leg.program.as_ref()?;
        let (at, what) = match (&program.end, &leg.program_failure) {
            // A try that we stopped says less than one that failed by itself.
            (_, Some(failure)) if program.outcome() != Some(ProgramOutcome::Succeeded) => {
                (failure.at, failure.value.as_str())
            }
            (Some(end), _) => (end.at, end.value.detail.as_str()),
            (None, _) => (program.started, "started"),
        };
        Some((at, format!("{name} {what} (see programs.log)")))
    }
}
