//! Runs the programs that the user supplied for a fault that has to be healed.

use std::time::Duration;

use tokio::time::timeout;

use super::context::RunContext;
use super::helper_program::EndsOnDrop;
use super::session::Session;
use crate::effect::FaultProgramRole;
use crate::faults::{ConfiguredFault, ProgramAnswer, ProgramAnswers, fault_of};
use crate::program::{HeldProgram, Invocation, ProgramOutput};
use crate::state::{FaultIntent, ProgramEnd, ProgramOutcome, Run};
use crate::text::sanitize;
use crate::time::format_duration;

const STOP_GRACE: Duration = Duration::from_secs(1);

/// What becomes of a program that nobody waits for any more.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum OnDrop {
    Terminate,
    LeaveRunning,
}

/// A program that has its process, and starts only when it is run.
pub struct PreparedProgram {
    pub held: HeldProgram,
    output: ProgramOutput,
}

impl PreparedProgram {
    pub fn new(
        context: &RunContext,
        arguments: &[String],
        round: u64,
        role: FaultProgramRole,
        node: &str,
    ) -> Result<Self, String> {
        let output = ProgramOutput::default();
        let invocation = Invocation {
            fault: Some((role, node)),
            ..context.invocation(arguments, None, round, output.clone())
        };
        let held = context.world.program_host().prepare(invocation);
        Ok(Self { held: held.map_err(|why| format!("could not be started ({why})"))?, output })
    }

    /// Only a program that ended by itself has `Succeeded` or `Failed`.
    pub async fn run(self, context: &RunContext, limit: Duration, on_drop: OnDrop) -> ProgramEnd {
        let (host, HeldProgram { process, run }) = (context.world.program_host(), self.held);
        let _running =
            (on_drop == OnDrop::Terminate).then(|| EndsOnDrop(host.clone(), process.clone()));
        let Ok(end) = timeout(limit, run).await else {
            host.stop(&process, STOP_GRACE).await;
            return ProgramOutcome::Stopped
                .because(format!("did not end within {}", format_duration(limit)));
        };
        match self.output.last_lines() {
            lines if lines.is_empty() => end,
            lines => end.outcome.because(format!("{} ({lines})", end.detail)),
        }
    }
}

/// Runs `proof` or `heal`.
pub async fn run(
    context: &RunContext,
    fault: &ConfiguredFault,
    intent: &FaultIntent,
    round: u64,
    role: FaultProgramRole,
    on_drop: OnDrop,
) -> ProgramEnd {
    let mut limit = fault.schedule.start_timeout;
    if role == FaultProgramRole::Heal {
        limit = fault.schedule.recovery_timeout;
        // An `inject` that outlived the process before us would undo the `heal`.
        if let Some(process) = &intent.process {
            context.world.program_host().stop(process, STOP_GRACE).await;
        }
    }
    let arguments = fault.programs().map(|it| it.arguments(role, &intent.node)).unwrap_or_default();
    match PreparedProgram::new(context, &arguments, round, role, &intent.node) {
        Ok(program) => program.run(context, limit, on_drop).await,
        Err(why) => ProgramOutcome::Stopped.because(why),
    }
}

/// Runs a program of the fault in flight, and keeps its answer.
pub async fn run_next(
    session: &Session,
    fault: &ConfiguredFault,
    role: FaultProgramRole,
    answers: &mut ProgramAnswers,
    on_drop: OnDrop,
) {
    let intent =
        session.read(|state| Some(state.run().current()?.fault_in_flight()?.intent.clone()));
    let (Some(intent), began) = (intent, session.now()) else { return };
    let end = run(&session.context, fault, &intent, session.round_number(), role, on_drop).await;
    if role == FaultProgramRole::Heal && end.outcome != ProgramOutcome::Succeeded {
        tracing::warn!(
            "{}",
            sanitize(&format!("`{}` for {} {}", fault.key("heal"), intent.node, end.detail))
        );
    }
    let answer = Some(ProgramAnswer { began, ended: session.now(), end });
    match role {
        FaultProgramRole::Heal => *answers = ProgramAnswers { heal: answer, proof: None },
        _ => answers.proof = answer,
    }
}

/// For a process that cannot reach the API to resume its own folder's run. The fault may be the reason,
/// so this needs no lease. Nothing is recorded: whoever resumes heals it again. Returns whether
/// it is still worth trying.
pub async fn heal_before_admission(context: &RunContext, run: &Run) -> bool {
    let record = run.current().and_then(|it| it.fault_in_flight()).filter(|it| it.owes_a_heal());
    let Some((record, round)) =
        record.zip(run.current()).filter(|_| run.header.server == context.server)
    else {
        return false;
    };
    let Some(fault) = fault_of(&context.drill.faults, record) else { return false };
    let (intent, role) = (&record.intent, FaultProgramRole::Heal);
    let end =
        self::run(context, fault, intent, round.plan.number, role, OnDrop::LeaveRunning).await;
    let ran = format!("`{}` for {} was owed, and {}", fault.key("heal"), intent.node, end.detail);
    tracing::warn!("{}", sanitize(&ran));
    end.outcome != ProgramOutcome::Succeeded
}
