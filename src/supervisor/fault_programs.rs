//! Runs the programs that the user supplied for a fault.

use jiff::Timestamp;

use super::RunContext;
use super::helper_program::{OnDrop, PreparedProgram};
use super::program::STOP_GRACE;
use super::session::Session;
use crate::cluster::effect::FaultProgramRole;
use crate::common::text::sanitize;
use crate::faults::{ConfiguredFault, ProgramAnswer, ProgramAnswers, fault_for_record};
use crate::journal::{FaultEvent, FaultIntent, ProgramEnd, ProgramOutcome, Run};

pub struct FaultProgramRun<'a> {
    context: &'a RunContext,
    fault: &'a ConfiguredFault,
    intent: &'a FaultIntent,
    round: u64,
}

impl<'a> FaultProgramRun<'a> {
    pub fn new(session: &'a Session, fault: &'a ConfiguredFault, intent: &'a FaultIntent) -> Self {
        Self { context: &session.context, fault, intent, round: session.round_number() }
    }

    /// Each try has `startTimeout`, so that one which hangs leaves time for the next.
    pub fn prepare(
        &self,
        role: FaultProgramRole,
        arguments: &[String],
    ) -> Result<PreparedProgram, ProgramEnd> {
        let mut invocation = self.context.invocation(arguments, self.round);
        invocation.fault = Some((role, &self.intent.node));
        PreparedProgram::new(self.context, invocation, self.fault.schedule.start_timeout)
    }

    pub async fn run_proof_or_heal(&self, role: FaultProgramRole, on_drop: OnDrop) -> ProgramEnd {
        // An `inject` that outlived the process before us would undo the `heal`.
        if let (FaultProgramRole::Heal, Some(inject)) = (role, &self.intent.process) {
            self.context.world.program_host().stop(inject, STOP_GRACE).await;
        }
        let arguments = self.fault.programs().map(|all| all.arguments(role, &self.intent.node));
        let mut end = match self.prepare(role, &arguments.unwrap_or_default()) {
            Ok(program) => program.run_to_end(on_drop).await,
            Err(end) => end,
        };
        // A shell that cannot run its command, and an ssh that cannot connect, have not seen the fault gone.
        if matches!(end.exit_code, Some(126 | 127 | 255)) {
            end.outcome = ProgramOutcome::Stopped;
        }
        end
    }
}

pub async fn run_and_keep_answer(
    session: &Session,
    fault: &ConfiguredFault,
    role: FaultProgramRole,
    answers: &mut ProgramAnswers,
    on_drop: OnDrop,
) {
    let intent = session.read(|state| Some(state.fault_in_flight()?.intent.clone()));
    let Some(intent) = &intent else { return };
    let began = session.now();
    let end = FaultProgramRun::new(session, fault, intent).run_proof_or_heal(role, on_drop).await;
    if role == FaultProgramRole::Heal && end.outcome != ProgramOutcome::Succeeded {
        let failure = format!("`{}` for {} {}", fault.key_path("heal"), intent.node, end.detail);
        tracing::warn!("{}", sanitize(&failure));
    }
    answers.add(role, ProgramAnswer { began, ended: session.now(), end });
}

/// Runs `proof` while the fault holds. One that hangs must not put `heal` off.
pub async fn run_proof_until(
    session: &Session,
    fault: &ConfiguredFault,
    until: Timestamp,
    answers: &mut ProgramAnswers,
) {
    let proof = FaultProgramRole::Proof;
    tokio::select! {
        biased;
        () = await_and_record_withdrawal(session, fault) => {}
        () = run_and_keep_answer(session, fault, proof, answers, OnDrop::Terminate) => {}
        () = session.context.clock.sleep_until(Some(until)) => {}
    }
}

/// Records that the fault is withdrawn, and returns, once there is a reason.
pub async fn await_and_record_withdrawal(session: &Session, fault: &ConfiguredFault) {
    let reason = session
        .wait_for(|state| session.fault_schedule(fault, state)?.reason_to_withdraw(&state.snapshot))
        .await;
    session.record([fault.to_event(FaultEvent::Withdrawn { reason })]);
}

/// For a process that cannot reach the API to resume its own folder's run. The fault may be the reason,
/// so this needs no lease. Nothing is recorded: whoever resumes heals it again. Returns whether
/// it is still worth trying.
pub async fn heal_before_admission(context: &RunContext, run: &Run) -> bool {
    let round = run.current_round().filter(|_| run.header.server == context.server);
    let Some(round) = round else { return false };
    let record = round.fault_in_flight().filter(|record| record.owes_a_heal());
    let Some(record) = record else { return false };
    let Some(fault) = fault_for_record(&context.drill.faults, record) else { return false };
    let intent = &record.intent;
    let program = FaultProgramRun { context, fault, intent, round: round.plan.number };
    let end = program.run_proof_or_heal(FaultProgramRole::Heal, OnDrop::LeaveRunning).await;
    let ran =
        format!("`{}` for {} was owed, and {}", fault.key_path("heal"), intent.node, end.detail);
    tracing::warn!("{}", sanitize(&ran));
    end.outcome != ProgramOutcome::Succeeded
}
