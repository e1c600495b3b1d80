//! Runs a check's program.

use std::collections::BTreeMap;
use std::time::Duration;

use parking_lot::{Mutex, MutexGuard};
use tokio::time::sleep;

use crate::checks::{CheckOutput, Moment, ProgramCheck, listed_result};
use crate::cluster::objects::{KEY_SECRET, OWN_NAMESPACE};
use crate::common::redact::{Redacted, keyed_hash};
use crate::common::text::truncate_to;
use crate::config::program_name;
use crate::journal::{Event, ProgramEnd, ProgramOutcome, Verdict};
use crate::supervisor::context::RunContext;
use crate::supervisor::helper_program;
use crate::supervisor::program::ProgramOutput;
use crate::supervisor::session::Session;

const KEY_RETRY_LIMIT: Duration = Duration::from_secs(5 * 60);
/// Of what a program that failed has printed, only the end is searched for its last line.
const SEARCHED_BYTES: usize = 64 << 10;

/// What each check with `sameOutput` printed before the upgrade. It is in no file.
#[derive(Default)]
pub struct ProgramObserver(Mutex<BTreeMap<String, Vec<u8>>>);

/// The result that a run of the program gives its check, and why.
type NotPassed = (Verdict, String);

/// Returns its standard output.
async fn run(
    context: &RunContext,
    check: &dyn ProgramCheck,
    round: u64,
) -> Result<Vec<u8>, NotPassed> {
    let output = ProgramOutput::with_answer();
    let invocation = context.invocation(check.arguments(), None, round, output.clone());
    let ended = helper_program::invoke(context, invocation, check.timeout()).await;
    ended.map_err(|ProgramEnd { outcome, mut detail, .. }| {
        let stdout = output.answer().unwrap_or_default();
        let end = &stdout[stdout.len().saturating_sub(SEARCHED_BYTES)..];
        let end = Redacted::new(String::from_utf8_lossy(end));
        let last = end.lines().rfind(|line| !line.trim().is_empty());
        detail.extend(last.map(|line| format!(", after printing {:?}", truncate_to(line, 300))));
        let result =
            if outcome == ProgramOutcome::Failed { Verdict::Fail } else { Verdict::Inconclusive };
        (result, format!("{} {detail}", program_name(check.arguments())))
    })
}

/// `None` for a check that does not compare its output.
async fn run_and_keep(
    session: &Session,
    check: &dyn ProgramCheck,
) -> Result<Option<CheckOutput>, NotPassed> {
    let stdout = run(&session.context, check, session.round_number()).await?;
    if !check.compares_output() {
        return Ok(None);
    }
    let key = session.context.hash_key(&session.api, KEY_RETRY_LIMIT).await;
    let key = key.map_err(|error| {
        let why = format!("cannot create or read Secret {OWN_NAMESPACE}/{KEY_SECRET} ({error})");
        (Verdict::Inconclusive, why)
    })?;
    Ok(Some(CheckOutput { stdout, key }))
}

pub async fn preflight(
    context: &RunContext,
    check: &dyn ProgramCheck,
    round: u64,
) -> Result<(), String> {
    let program = check.arguments().first().map_or("", String::as_str);
    if let Some(problem) = context.world.program_host().problem_with(program, &context.drill.folder)
    {
        return Err(format!("it needs {}, {problem}", program_name(check.arguments())));
    }
    match check.is_tried_first() {
        true => run(context, check, round).await.map(drop).map_err(|(_, why)| why),
        false => Ok(()),
    }
}

/// Ends at the first run that fails. One that gave no answer is recorded once, and a later one may still fail.
pub async fn during(session: &Session, id: &str, check: &dyn ProgramCheck) {
    let mut worst = Verdict::Pass;
    while let Some(every) = check.interval().filter(|_| worst < Verdict::Fail) {
        if let Err((result, why)) = run(&session.context, check, session.round_number()).await
            && result > worst
        {
            worst = result;
            let message = format!("{id}, during the drill: {why}");
            session.record([Event::Checked(listed_result(id, result, message))]);
        }
        sleep(every).await;
    }
}

impl ProgramObserver {
    fn printed_before(&self) -> MutexGuard<'_, BTreeMap<String, Vec<u8>>> {
        self.0.lock()
    }

    pub async fn before(
        &self,
        session: &Session,
        id: String,
        check: &dyn ProgramCheck,
    ) -> Result<Vec<String>, String> {
        if !check.runs(Moment::Before) {
            return Ok(Vec::new());
        }
        let output = run_and_keep(session, check).await.map_err(|(_, why)| why)?;
        let Some(CheckOutput { stdout, key }) = output else { return Ok(Vec::new()) };
        let baseline = vec![keyed_hash::of(&key, &stdout)];
        self.printed_before().insert(id, stdout);
        Ok(baseline)
    }

    pub async fn after(&self, session: &Session, id: &str, check: &dyn ProgramCheck) -> Vec<Event> {
        let ran = match check.runs(Moment::After) {
            true => run_and_keep(session, check).await,
            false => Ok(None),
        };
        let result = match ran {
            Ok(after) => session.read(|state| {
                let before = self.printed_before();
                Some(check.judge(state.run().current()?, before.get(id).map(Vec::as_slice), after))
            }),
            Err((result, why)) => {
                Some(listed_result(id, result, format!("{id}, afterwards: {why}")))
            }
        };
        Vec::from_iter(result.map(Event::Checked))
    }
}
