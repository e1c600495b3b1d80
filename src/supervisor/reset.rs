//! Runs the user's `reset`, which may replace the cluster, and with it our lease and our checkpoint.
//!
//! It is never started twice, and goes on if this process does not: a half-built cluster is of no use.

use std::time::Duration;

use tokio::task::JoinSet;
use tokio::time::timeout;

use super::notifier::Notifier;
use super::program::{ProgramLimits, ProgramOutput, UnstartedProgram};
use super::session::Session;
use super::{RunContext, StartRefusal, admission, notifier, output};
use crate::cluster::Api;
use crate::common::text::sanitize;
use crate::common::time::{between, format_time};
use crate::drill::rounds;
use crate::journal::storage::Journal;
use crate::journal::{Event, JournalEntry, ProgramEnd, ProgramOutcome, ProgramRun, Run};

const STOP_GRACE: Duration = Duration::from_secs(30);
/// The cluster is broken, so the checkpoint may never be written. A signal waits for this.
const RECORD_TIMEOUT: Duration = Duration::from_secs(2);

/// Returns false if a signal came first.
pub async fn run_or_await_reset(session: &Session) -> bool {
    let context = &session.context;
    let output = ProgramOutput::default();
    let stop = &context.stop.token;
    let end = match session.read(|state| state.run().latest_reset().cloned()) {
        Some(earlier) => stop.run_until_cancelled(await_running_reset(context, &earlier)).await,
        None => match prepare_and_record(session, &output).await {
            Ok(held) => tokio::select! {
                biased;
                end = await_with_timeout(context, held, Duration::ZERO) => Some(end),
                () = stop.cancelled() => None,
            },
            Err(why) => {
                Some(ProgramOutcome::Stopped.with_detail(format!("was not started: {why}")))
            }
        },
    };
    let Some(mut end) = end else { return false };
    let lines = output.last_lines();
    if end.outcome != ProgramOutcome::Succeeded && !lines.is_empty() {
        end.detail = format!("{} ({lines})", end.detail);
    }
    session.record([Event::ResetEnded { end }]);
    true
}

/// Returns the program once its start is stored.
async fn prepare_and_record(
    session: &Session,
    output: &ProgramOutput,
) -> Result<UnstartedProgram, String> {
    let context = &session.context;
    let round = session.round_number();
    let settings = context.drill.reset.as_ref().ok_or("the drill has no `reset`")?;
    let mut invocation = context.invocation(&settings.run, round);
    invocation.output = output.clone();
    invocation.limits =
        ProgramLimits { time: Some(settings.timeout), grace: STOP_GRACE, may_be_followed: true };
    let held = context.world.program_host().prepare(invocation);
    let process = held.as_ref().map(|held| held.process.clone()).unwrap_or_default();
    session.record([Event::ResetStarted { process, context: context.world.context_name() }]);
    let stored = async { tokio::join!(session.sync_journal(), session.write_checkpoint()) };
    if let Ok((_, Err(error))) = timeout(RECORD_TIMEOUT, stored).await
        && error.is_conflict()
    {
        return Err("another process has taken over the run".to_owned());
    }
    session
        .read(|state| state.journal.write_error().map_or(Ok(()), |error| Err(error.to_owned())))?;
    let title = format!("{}, after round {round}: reset", format_time(session.now()));
    session.program_log.begin_section(title, output.clone());
    held
}

/// For one that an earlier process started.
async fn await_running_reset(context: &RunContext, earlier: &ProgramRun) -> ProgramEnd {
    let host = context.world.program_host();
    let process = earlier.process.clone();
    let run = Box::pin(async move { host.wait_for(&process).await });
    let held = UnstartedProgram { process: earlier.process.clone(), run };
    await_with_timeout(context, held, between(earlier.started, context.clock.now())).await
}

async fn await_with_timeout(
    context: &RunContext,
    held: UnstartedProgram,
    used: Duration,
) -> ProgramEnd {
    let limit = context.drill.reset.as_ref().map_or(Duration::ZERO, |reset| reset.timeout);
    let Ok(end) = timeout(limit.saturating_sub(used), held.run).await else {
        context.world.program_host().stop(&held.process, STOP_GRACE).await;
        return ProgramEnd::timed_out(limit);
    };
    end
}

/// For a process that finds one in its folder. There may be no cluster to be admitted to until it has ended.
pub async fn await_previous(context: &RunContext, entries: Vec<JournalEntry>) -> Vec<JournalEntry> {
    let mut journal = Journal::open(context.disk.clone(), entries);
    if let Some(earlier) = journal.run().latest_reset().filter(|reset| reset.end.is_none()) {
        tracing::info!("waiting for the `reset` that an earlier process started");
        let end = await_running_reset(context, earlier).await;
        journal.append(context.clock.now(), Event::ResetEnded { end });
    }
    journal.entries().to_vec()
}

/// The run keeps the verdict of its rounds, although there is no cluster to go on with.
pub async fn end_without_a_cluster(
    context: &RunContext,
    entries: Vec<JournalEntry>,
    refusal: StartRefusal,
) -> Run {
    let mut journal = Journal::open(context.disk.clone(), entries);
    let failure = rounds::reset_failure(journal.run()).map(|failure| format!("`reset` {failure}"));
    let message = failure.unwrap_or_else(|| format!("after `reset`, {refusal}"));
    tracing::error!("{}", sanitize(&message));
    let check = Some(rounds::failed_reset_result(message));
    let entry = journal.append(context.clock.now(), Event::RunEnded { check });
    output::write_or_warn(&*context.disk, output::report_files(journal.run()));
    admission::mark_cleaned_up(&*context.disk);
    let mut tasks = JoinSet::new();
    let api = Api::new(context.world.api());
    Notifier::start(context, &api, &mut tasks).notify(&context.drill, journal.run(), &entry);
    notifier::wait_for_queued_posts(&mut tasks).await;
    journal.run().clone()
}
