//! Runs a program that has a time limit: a fault's, a check's, a collector or one of Helm's queries.

use std::sync::Arc;
use std::time::Duration;

use tokio::time::timeout;

use super::RunContext;
use super::program::{Invocation, ProgramHost, ProgramOutput, STOP_GRACE, UnstartedProgram};
use crate::journal::{ProcessIdentity, ProgramEnd, ProgramOutcome};

/// What becomes of a program that nobody waits for any more.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum OnDrop {
    Terminate,
    /// Until its time limit.
    LeaveRunning,
}

struct TerminateOnDrop<'a>(&'a dyn ProgramHost, &'a ProcessIdentity);

impl Drop for TerminateOnDrop<'_> {
    fn drop(&mut self) {
        self.0.terminate(self.1);
    }
}

/// A program that has its process, and starts only when it is run.
pub struct PreparedProgram {
    host: Arc<dyn ProgramHost>,
    held: UnstartedProgram,
    output: ProgramOutput,
    limit: Duration,
}

impl PreparedProgram {
    pub fn new(
        context: &RunContext,
        mut invocation: Invocation,
        limit: Duration,
    ) -> Result<Self, ProgramEnd> {
        let host = context.world.program_host();
        let output = invocation.output.clone();
        invocation.limits.time = Some(limit);
        let held = host.prepare(invocation);
        let held = held.map_err(|why| ProgramEnd::not_started(ProgramOutcome::Stopped, &why))?;
        Ok(Self { host, held, output, limit })
    }

    pub fn process(&self) -> &ProcessIdentity {
        &self.held.process
    }

    /// Only a program that exited by itself, and in time, has `Succeeded` or `Failed`.
    pub async fn run_to_end(self, on_drop: OnDrop) -> ProgramEnd {
        let Self { host, held: UnstartedProgram { process, run }, output, limit } = self;
        let _guard = (on_drop == OnDrop::Terminate).then(|| TerminateOnDrop(&*host, &process));
        let mut end = match timeout(limit, run).await {
            Ok(end) => end,
            Err(_) => {
                host.stop(&process, STOP_GRACE).await;
                ProgramEnd::timed_out(limit)
            }
        };
        let lines = output.last_lines();
        if !lines.is_empty() {
            end.detail = format!("{} ({lines})", end.detail);
        }
        end
    }
}

/// Returns its standard output, if the invocation keeps that as an answer. It may hold secrets.
pub async fn invoke(
    context: &RunContext,
    invocation: Invocation<'_>,
    limit: Duration,
) -> Result<Vec<u8>, ProgramEnd> {
    let output = invocation.output.clone();
    let end = PreparedProgram::new(context, invocation, limit)?.run_to_end(OnDrop::Terminate).await;
    if end.outcome != ProgramOutcome::Succeeded {
        return Err(end);
    }
    output.take_stdout().map_err(|why| ProgramOutcome::Stopped.with_detail(why))
}
