//! Decides the next step of a round, and when to roll back.

use std::time::Duration;

use super::inputs::describe_state_regression;
use super::{Step, StepInputs};
use crate::checks::built_in::rollback_point;
use crate::cluster::effect::Write;
use crate::config::{OnFailure, Probe};
use crate::drill::api_loss::api_lost_at;
use crate::drill::preflight;
use crate::faults::fault_for_record;
use crate::journal::{
    CheckId, Direction, Event, FaultEnd, Leg, LegNumber, PlannedLeg, RequestLeg, RollbackCause,
    RollbackTrigger, Verdict, is_named,
};
use crate::targets::{RequestStatus, track};

/// An API server that is further behind than this has lost our write.
const MAX_REPLICA_LAG: Duration = Duration::from_secs(45);

impl StepInputs<'_> {
    pub fn next_step(&self) -> Step {
        let round = self.round;
        let step = match (self.decide_round_step(), api_lost_at(self.drill, self.run, round)) {
            (Step::Wait(until), Some(lost)) if lost > self.now => {
                Step::Wait(Some(until.map_or(lost, |until| until.min(lost))))
            }
            (step, _) => step,
        };
        let leads_back = step.records_rollback_due() || matches!(step, Step::Reverse(_));
        // A round that began in format 1 has no inventory. Only a rollback may go before it is taken.
        if round.plan.inventory.is_some() || leads_back || round.halted.is_some() {
            return step;
        }
        self.after_deadline(self.run.resumed, CheckId::Completed, || {
            let inventory = preflight::inventory_on_resume(self.drill, self.snapshot, round);
            Step::Record(vec![Event::InventoryTaken(Box::new(inventory))])
        })
    }

    fn decide_round_step(&self) -> Step {
        let round = self.round;
        if let Some(step) = self.record_pending_failure().or_else(|| self.step_for_lost_api()) {
            return step;
        }
        let interference = match &self.status.request {
            RequestStatus::TakenOver(change) => Some(change),
            _ => self.status.interference.as_ref(),
        };
        let is_running = round.halted.is_none() && !round.was_interfered_with();
        match (round.last_request_leg(), interference) {
            (Some(leg), _) if leg.request.direction == Direction::Withdrawal => {
                self.conclude_withdrawal(leg)
            }
            (Some(leg), _) if is_running && self.is_snapshot_before_request(leg) => {
                self.await_request_in_snapshot(leg)
            }
            (_, Some(change)) if is_running => self.fail(CheckId::TargetKept, change),
            (Some(leg), _) => self.step_for_request_leg(leg),
            (None, _) if let Some(Leg::FaultsAlone(leg)) = round.legs.last() => {
                self.step_for_faults_alone(leg)
            }
            (None, _) if round.halted.is_some() => self.conclude_round(),
            (None, _) if let Some(aborted) = round.aborted => {
                self.await_unanswered_request(aborted)
            }
            (None, _) if round.check_baselines.is_none() => Step::BeginChecks,
            (None, _) => self.begin_next_leg(),
        }
    }

    /// Begins the leg that the plan has next, or ends the round.
    pub(super) fn begin_next_leg(&self) -> Step {
        match self.round.next_planned_leg() {
            Some(leg @ PlannedLeg::Upgrade) => self
                .await_first_fault(leg)
                .unwrap_or_else(|| self.request_upgrade(LegNumber::UPGRADE)),
            Some(PlannedLeg::FaultsAlone) => {
                self.step_or_write_timeout(Step::BeginInJournal(Event::FaultsBegan))
            }
            Some(PlannedLeg::Hold) => Step::Record(vec![Event::HoldBegan]),
            Some(leg @ PlannedLeg::Rollback) if self.round.is_in_hold() => self
                .end_checks_if_due()
                .or_else(|| self.await_first_fault(leg))
                .unwrap_or_else(|| self.roll_back_after_hold()),
            // The checks see the cluster as the rollback left it, and again after the retry.
            Some(leg @ PlannedLeg::Retry) if !self.round.is_cut_short() && !self.run.aborted => {
                self.await_and_judge_programs()
                    .or_else(|| self.end_checks_if_due())
                    .or_else(|| self.await_first_fault(leg))
                    .unwrap_or_else(|| self.request_upgrade(LegNumber::RETRY))
            }
            // Any other rollback waits for no leg to end, so `due_rollback_cause` begins it.
            Some(PlannedLeg::Rollback | PlannedLeg::Retry) | None => self.conclude_round(),
        }
    }

    /// Fails the check for a failure that the journal already holds, if that has not been done.
    fn record_pending_failure(&self) -> Option<Step> {
        let round = self.round;
        if let Some(evidence) = &self.run.went_backwards
            && !round.failed(&CheckId::StateKept)
        {
            return Some(self.fail(CheckId::StateKept, describe_state_regression(evidence)));
        }
        if let Some(failure) =
            self.record_program_failure().or_else(|| self.record_final_undo_failure())
        {
            return Some(failure);
        }
        let record = round.unrecovered_fault()?;
        let node = record.intent.victim_name();
        let FaultEnd { detail, observer, .. } = &record.end.as_ref()?.value;
        let check = match fault_for_record(&self.drill.faults, record).filter(|_| !observer) {
            Some(fault) => {
                let labels = fault.labels();
                let message = format!("{node} did not come back from {}: {detail}", labels.noun);
                labels.recovered.into_check_result(Verdict::Fail, message)
            }
            None => {
                let message = format!("{node} could not be observed: {detail}");
                self.drill.check_result(CheckId::Access, Verdict::Fail, message)
            }
        };
        (!round.failed(&check.kind)).then(|| Step::Record(vec![Event::Checked(check)]))
    }

    fn is_snapshot_before_request(&self, leg: &RequestLeg) -> bool {
        let mut objects =
            self.drill.target.iter().flat_map(|target| target.annotated_objects(self.snapshot));
        objects.any(|object| leg.request.is_newer_than(object))
    }

    fn await_request_in_snapshot(&self, leg: &RequestLeg) -> Step {
        let limit = self
            .run
            .deadline_after(leg.request.requested_at.max(self.run.resumed), MAX_REPLICA_LAG);
        self.after_deadline(limit, CheckId::Completed, || {
            let evidence = "the API serves a state older than our own request".to_owned();
            Step::Record(vec![Event::WentBackwards { evidence }])
        })
    }

    fn step_for_request_leg(&self, leg: &RequestLeg) -> Step {
        let round = self.round;
        let taken_over = matches!(self.status.request, RequestStatus::TakenOver(_));
        let halted = round.halted.is_some() || taken_over;
        let writable = ![CheckId::Accepted, CheckId::Access].iter().any(|id| round.failed(id));
        if let Some(due) = &leg.rollback_due {
            if taken_over || halted && !writable {
                return self.conclude_round();
            }
            return self.request_rollback(leg, due.value);
        }
        if let Some(result) = rollback_point::judge_running_rollback(round, self.status, self.now) {
            return Step::Record(vec![Event::Checked(result)]);
        }
        if let Some(milestone) = self.record_accepted_or_reached(leg).filter(|_| !halted) {
            return milestone;
        }
        if let Some(cause) = self.due_rollback_cause(leg).filter(|_| !taken_over) {
            return Step::Record(vec![Event::RollbackDue { cause }]);
        }
        if halted {
            // A stage that cannot come back is no reason to leave the earlier ones upgraded.
            return match self.status.remaining_rollback.clone().filter(|_| writable) {
                Some(write) => self.step_or_write_timeout(Step::Reverse(write)),
                None => self.conclude_round(),
            };
        }
        match (self.await_leg_progress(leg), self.status.next_write.clone()) {
            (Step::Wait(_), Some(write)) if leg.request.direction == Direction::Upgrade => {
                self.step_or_write_timeout(Step::Advance(write))
            }
            (Step::Wait(until), Some(write @ Write::Delete { .. }))
                if track::is_tracked(&round.plan) =>
            {
                self.delete_pod_blocking_rollback(leg, write, until)
            }
            (Step::Wait(_), Some(write)) => self.step_or_write_timeout(Step::Reverse(write)),
            (step, _) => step,
        }
    }

    fn due_rollback_cause(&self, leg: &RequestLeg) -> Option<RollbackCause> {
        let Self { drill, round, .. } = *self;
        if leg.request.direction != Direction::Upgrade {
            return None;
        }
        if self.run.aborted {
            return Some(RollbackCause::Abort);
        }
        if round.check(&CheckId::NotCutShort).is_some() {
            return Some(RollbackCause::Interrupted);
        }
        // After interference the planned point may never be reached, so a rollback that is owed goes now.
        let owed = !round.is_last_leg(leg) || drill.on_failure() == OnFailure::Rollback;
        if round.was_interfered_with() {
            return owed.then_some(RollbackCause::Failure);
        }
        // An upgrade that was never accepted is withdrawn, not rolled back.
        leg.accepted()?;
        let failed = round.halted.is_some() || round.unrecovered_fault().is_some();
        let has_failed_check = round
            .checks
            .iter()
            .any(|check| matches!(check.kind, CheckId::Listed(_)) && check.result == Verdict::Fail);
        let is_breached = |probe: &Probe| round.failed(&CheckId::Budget(probe.name.clone()));
        let over_budget =
            drill.probes.iter().any(is_breached) || has_failed_check && !round.checks_ended;
        if leg.request.step == LegNumber::UPGRADE && self.is_rollback_point_reached() {
            Some(RollbackCause::Planned)
        } else if failed && drill.on_failure() == OnFailure::Rollback {
            Some(RollbackCause::Failure)
        } else if over_budget
            && drill.rollback.as_ref().is_some_and(|rollback| rollback.on_budget_breach)
        {
            Some(RollbackCause::Budget)
        } else {
            None
        }
    }

    fn is_rollback_point_reached(&self) -> bool {
        let status = self.status;
        match &self.round.plan.rollback_at {
            None => false,
            Some(_) if self.round.plan.holds => false,
            Some(_) if matches!(status.request, RequestStatus::Reached(_)) => true,
            Some(RollbackTrigger::Percent(100..)) => false,
            Some(RollbackTrigger::Percent(percent)) => status
                .progress
                .is_some_and(|progress| progress.whole_percent() >= u64::from(*percent)),
            Some(RollbackTrigger::Component(name)) => {
                let mut updated = status.components.iter().filter(|component| component.updated);
                status.progress.is_some()
                    && updated.any(|component| is_named(&component.name, name))
            }
        }
    }
}
