//! Runs a program that is no leg of the upgrade: one of Helm's queries, a check or a collector.

use std::sync::Arc;
use std::time::Duration;

use tokio::time::timeout;

use super::context::RunContext;
use crate::program::Invocation;
use crate::program::{ProgramHost, ProgramOutput};
use crate::state::{ProcessIdentity, ProgramOutcome};
use crate::time::format_duration;

pub struct HelperFailure {
    /// `Failed` if the program is to blame.
    pub outcome: ProgramOutcome,
    /// Follows the program's name in a sentence.
    pub detail: String,
}

/// Ends the program if the round or the drill ends first.
pub struct EndsOnDrop(pub Arc<dyn ProgramHost>, pub ProcessIdentity);

impl Drop for EndsOnDrop {
    fn drop(&mut self) {
        self.0.terminate(&self.1);
    }
}

/// Returns its standard output, if `output` keeps that as an answer.
pub async fn run(
    context: &RunContext,
    arguments: &[String],
    round: u64,
    limit: Duration,
    output: &ProgramOutput,
) -> Result<String, HelperFailure> {
    invoke(context, context.invocation(arguments, None, round, output.clone()), limit).await
}

pub async fn invoke(
    context: &RunContext,
    invocation: Invocation<'_>,
    limit: Duration,
) -> Result<String, HelperFailure> {
    let output = invocation.output.clone();
    let (host, failure) =
        (context.world.program_host(), |outcome, detail| HelperFailure { outcome, detail });
    let held = host.prepare(invocation);
    let held = held
        .map_err(|why| failure(ProgramOutcome::Stopped, format!("could not be started ({why})")))?;
    let running = EndsOnDrop(host, held.process);
    let end = match timeout(limit, held.run).await {
        Ok(end) => end,
        Err(_) => {
            running.0.stop(&running.1, Duration::from_secs(1)).await;
            ProgramOutcome::Failed.because(format!("did not end within {}", format_duration(limit)))
        }
    };
    match (end.outcome, output.last_lines()) {
        (ProgramOutcome::Succeeded, _) => {
            output.answer().map_err(|why| failure(ProgramOutcome::Stopped, why))
        }
        (outcome, lines) if lines.is_empty() => Err(failure(outcome, end.detail)),
        (outcome, lines) => Err(failure(outcome, format!("{} ({lines})", end.detail))),
    }
}
