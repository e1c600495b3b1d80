//! What moves a round from leg to leg, and a leg from state to state.

use jiff::Timestamp;

use super::{
    Leg, LegNumber, PoolProgress, ProgramEnd, ProgramOutcome, Release, RepeatedError,
    RequestAnnotation, RequestLeg, RequestState, RollbackCause, Round, SettlePeriod, TimedLeg,
    TimedState, Timestamped,
};

impl Round {
    fn request_state_mut(&mut self) -> Option<&mut RequestState> {
        let Leg::Request(leg) = self.legs.last_mut()? else { return None };
        Some(&mut leg.state)
    }

    /// An upgrade's program may end after the next leg has begun, so its entries name their leg.
    pub(super) fn request_leg_mut(&mut self, number: LegNumber) -> Option<&mut RequestLeg> {
        self.legs.iter_mut().find_map(|leg| match leg {
            Leg::Request(leg) if leg.request.step == number => Some(&mut **leg),
            _ => None,
        })
    }

    pub(super) fn settle_period_mut(&mut self) -> Option<&mut SettlePeriod> {
        match self.legs.last_mut()? {
            Leg::Request(leg) => match &mut leg.state {
                RequestState::RolledOut { settle, .. } => Some(settle),
                _ => None,
            },
            Leg::Hold(leg) | Leg::FaultsAlone(leg) => match &mut leg.state {
                TimedState::Over(period) => Some(period),
                TimedState::Running => None,
            },
        }
    }

    pub(super) fn begin_request_leg(&mut self, request: &RequestAnnotation) {
        for check in request.rollback.iter().flat_map(|details| &details.failures) {
            if !self.failed(&check.kind) {
                self.add_check_result(request.requested_at, check);
            }
        }
        let cause = request.rollback.as_ref().map(|details| details.cause);
        self.faults_over |= match request.step {
            LegNumber::UPGRADE => false,
            LegNumber::RETRY => !self.plan.retries,
            _ => cause != Some(RollbackCause::Planned),
        };
        self.fault_goes_first = None;
        self.checks_of_leg.clear();
        self.halted = None;
        self.checks_ended = false;
        self.plan.to = request.to.clone();
        self.serving_pods.clear();
        if let Some(inventory) = self.plan.inventory.as_mut().filter(|_| cause.is_some()) {
            inventory.require_dropped_components();
        }
        let leg = RequestLeg { request: request.clone(), ..RequestLeg::default() };
        self.legs.push(Leg::Request(Box::new(leg)));
    }

    pub(super) fn set_refusal(&mut self, at: Timestamp, words: Option<&String>) {
        if let Some(RequestState::Sent { refusal }) = self.request_state_mut() {
            let since = refusal.as_ref().map_or(at, |earlier| earlier.at);
            *refusal = words.map(|words| Timestamped { at: since, value: words.clone() });
        }
    }

    pub(super) fn mark_request_accepted(&mut self, at: Timestamp, to: &Release) {
        if let Some(state @ RequestState::Sent { .. }) = self.request_state_mut() {
            *state = RequestState::InProgress { accepted: at };
            self.plan.to = to.clone();
        }
    }

    pub(super) fn mark_change_began(&mut self, at: Timestamp) {
        if let Some(Leg::Request(leg)) = self.legs.last_mut() {
            leg.change_began.get_or_insert(at);
        }
    }

    pub(super) fn mark_change_ended(&mut self, at: Timestamp) {
        if let Some(Leg::Request(leg)) = self.legs.last_mut() {
            leg.change_ended.get_or_insert(at);
        }
    }

    pub(super) fn mark_target_reached(&mut self, at: Timestamp) {
        if let Some(state) = self.request_state_mut()
            && let RequestState::InProgress { accepted } = *state
        {
            *state = RequestState::UpdatingPools { accepted, reached: at, pools: None };
            self.faults_over |= self.last_request_leg().is_some_and(|leg| {
                let awaits_retry = self.plan.retries && leg.request.step == LegNumber::REVERSAL;
                self.is_last_leg(leg) && !awaits_retry
            });
        }
    }

    pub(super) fn set_pool_nodes_left(&mut self, at: Timestamp, left: u32) {
        if let Some(RequestState::UpdatingPools { pools, .. }) = self.request_state_mut() {
            *pools = Some(PoolProgress::with_nodes_left(*pools, left, at));
        }
    }

    pub(super) fn mark_pools_done(&mut self, at: Timestamp) {
        if let Some(state) = self.request_state_mut()
            && let RequestState::UpdatingPools { accepted, reached, .. } = *state
        {
            *state = RequestState::RolledOut { accepted, reached, settle: SettlePeriod::new(at) };
        }
    }

    pub(super) fn set_rollback_due(&mut self, at: Timestamp, cause: RollbackCause) {
        let step = self.last_request().map(|request| request.step);
        if let Some(leg) = step.and_then(|step| self.request_leg_mut(step)) {
            leg.rollback_due = Some(Timestamped { at, value: cause });
            self.halted = None;
            self.faults_over |= cause != RollbackCause::Planned;
        }
    }

    pub(super) fn note_end(
        &mut self,
        at: Timestamp,
        leg: LegNumber,
        attempt: u32,
        end: &ProgramEnd,
    ) {
        let Some(leg) = self.request_leg_mut(leg) else { return };
        let earlier = leg.repeated_failure.take();
        if end.outcome == ProgramOutcome::Failed {
            leg.repeated_failure = Some(RepeatedError::after(earlier, &end.detail, at));
            leg.program_failure = Some(Timestamped { at, value: end.detail.clone() });
        }
        if let Some(program) = leg.program.as_mut().filter(|program| program.attempt == attempt) {
            program.end = Some(Timestamped { at, value: end.clone() });
        }
    }

    pub(super) fn begin_hold(&mut self, at: Timestamp) {
        self.legs.push(Leg::Hold(TimedLeg { began: at, state: TimedState::Running }));
    }

    pub(super) fn end_hold_leg(&mut self, at: Timestamp) {
        if let Some(Leg::Hold(leg)) = self.legs.last_mut() {
            leg.state = TimedState::Over(SettlePeriod::new(at));
        }
    }

    pub(super) fn begin_faults_alone(&mut self, at: Timestamp) {
        self.legs.push(Leg::FaultsAlone(TimedLeg { began: at, state: TimedState::Running }));
    }

    pub(super) fn end_faults_alone(&mut self, at: Timestamp) {
        if let Some(Leg::FaultsAlone(leg)) = self.legs.last_mut() {
            leg.state = TimedState::Over(SettlePeriod::new(at));
            self.faults_over = true;
        }
    }
}
