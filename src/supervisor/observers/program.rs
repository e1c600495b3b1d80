//! Runs a check's program.

use std::collections::BTreeMap;
use std::sync::{Mutex, PoisonError};

use tokio::time::sleep;

use crate::checks::{CheckOutput, Moment, ProgramCheck, listed_result};
use crate::config::program_name;
use crate::redact::Redacted;
use crate::state::ProgramEnd;
use crate::state::{Event, ProgramOutcome, Verdict};
use crate::supervisor::context::RunContext;
use crate::supervisor::helper_program::{self};
use crate::supervisor::session::Session;
use crate::text::truncate_to;

/// What each check printed before the upgrade. It is written down only if the check fails.
#[derive(Default)]
pub struct ProgramObserver(Mutex<BTreeMap<String, String>>);

/// Returns what the check notes of the output, or the result that this run gives the check.
async fn run(
    context: &RunContext,
    check: &dyn ProgramCheck,
    round: u64,
) -> Result<CheckOutput, (Verdict, String)> {
    let (name, output) =
        (program_name(check.arguments()), crate::program::ProgramOutput::with_answer());
    match helper_program::run(context, check.arguments(), round, check.timeout(), &output).await {
        Ok(stdout) => Ok(CheckOutput {
            baseline: check.baseline(&stdout),
            printed: Redacted::shortened(stdout.trim(), 200).into(),
        }),
        Err(ProgramEnd { outcome, mut detail, .. }) => {
            let stdout =
                Redacted::new(String::from_utf8_lossy(&output.answer().unwrap_or_default()));
            let last = stdout.lines().rfind(|line| !line.trim().is_empty());
            detail
                .extend(last.map(|line| format!(", after printing {:?}", truncate_to(line, 300))));
            let result = if outcome == ProgramOutcome::Failed {
                Verdict::Fail
            } else {
                Verdict::Inconclusive
            };
            Err((result, format!("{name} {detail}")))
        }
    }
}

pub async fn preflight(
    context: &RunContext,
    check: &dyn ProgramCheck,
    round: u64,
) -> Result<(), String> {
    let (host, program) =
        (context.world.program_host(), check.arguments().first().map_or("", String::as_str));
    if let Some(problem) = host.problem_with(program, &context.drill.folder) {
        return Err(format!("it needs {}, {problem}", program_name(check.arguments())));
    }
    match check.is_tried_first() {
        true => run(context, check, round).await.map(drop).map_err(|(_, why)| why),
        false => Ok(()),
    }
}

/// Ends at the first run that does not pass.
pub async fn during(session: &Session, id: &str, check: &dyn ProgramCheck) {
    while let Some(every) = check.interval() {
        if let Err((result, why)) = run(&session.context, check, session.round_number()).await {
            return session.record([Event::Checked(listed_result(
                id,
                result,
                format!("{id}, during the drill: {why}"),
            ))]);
        }
        sleep(every).await;
    }
}

impl ProgramObserver {
    pub async fn before(
        &self,
        session: &Session,
        id: String,
        check: &dyn ProgramCheck,
    ) -> Result<Vec<String>, String> {
        if !check.runs(Moment::Before) {
            return Ok(Vec::new());
        }
        let output =
            run(&session.context, check, session.round_number()).await.map_err(|it| it.1)?;
        self.0.lock().unwrap_or_else(PoisonError::into_inner).insert(id, output.printed);
        Ok(output.baseline)
    }

    pub async fn after(&self, session: &Session, id: &str, check: &dyn ProgramCheck) -> Vec<Event> {
        let before = self.0.lock().unwrap_or_else(PoisonError::into_inner).get(id).cloned();
        let ran = match check.runs(Moment::After) {
            true => run(&session.context, check, session.round_number()).await.map(Some),
            false => Ok(None),
        };
        let result = match ran {
            Ok(after) => session.read(|state| {
                state.run().current().map(|round| check.judge(round, before.as_deref(), after))
            }),
            Err((result, why)) => {
                Some(listed_result(id, result, format!("{id}, afterwards: {why}")))
            }
        };
        Vec::from_iter(result.map(Event::Checked))
    }
}
