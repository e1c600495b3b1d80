//! Each way out of a run: the verdict, a signal, or a lost lease.

use std::time::Duration;

use tokio::task::JoinSet;
use tokio::time::{Instant, sleep, timeout};

use super::admission::mark_cleaned_up;
use super::cleanup::CleanupScope;
use super::notifier::Notifier;
use super::session::{Session, SessionState};
use super::{cleanup, fault_stop, notifier, output, program_loop, reset};
use crate::cluster::{ApiResult, MAX_WRITE_TIME, lease, retry_for};
use crate::common::text::sanitize;
use crate::journal::checkpoint::Checkpoint;
use crate::journal::{Event, checkpoint, finished_run_entries};

/// With the wait for a fault's pod, the waits on a signal add up to well under three seconds.
const FAULT_LOOP_TIMEOUT: Duration = Duration::from_millis(600);
const HANDOVER_TIMEOUT: Duration = Duration::from_millis(700);
const MAX_CLEAN_UP_TRIES: u32 = 30;

/// Grouped by when they stop. Dropping a group aborts its tasks.
#[derive(Default)]
pub struct BackgroundTasks {
    pub beside_driver: JoinSet<()>,
    pub faults: JoinSet<()>,
    pub renewal: JoinSet<()>,
    pub notifiers: JoinSet<()>,
}

fn write_reports_and_logs(session: &Session) {
    let files = session.update_quietly(|state| {
        if state.journal.write_error().is_some() {
            state.journal.rewrite_file();
        }
        output::reports_and_snapshot(state.run(), &state.snapshot)
    });
    output::write_or_warn(&*session.context.disk, files);
    session.program_log.save(&*session.context.disk);
}

/// Another process has the lease, so this one writes nothing more to the cluster.
pub fn leave_superseded(session: &Session, tasks: BackgroundTasks) {
    drop(tasks);
    program_loop::terminate_upgrade_program(session);
    let by = session.read(|state| state.lease.other_holder.clone().unwrap_or_default());
    session.record([Event::Superseded { by }]);
    write_reports_and_logs(session);
}

/// If this is cut short, the checkpoint stays, and the same command takes it up again.
pub async fn clean_up_finished_run(session: &Session, tasks: &mut BackgroundTasks) {
    write_reports_and_logs(session);
    tasks.faults.shutdown().await;
    tasks.beside_driver.shutdown().await;
    program_loop::stop_leftover_processes(session).await;
    let record = session.read(|SessionState { journal, .. }| {
        let entries = finished_run_entries(journal.run(), journal.entries());
        Checkpoint::new(&session.holder, journal.last_seq_needed_for_resume(), entries)
    });
    let patience = session.clean_up_patience();
    // The clean-up tries the checkpoint again, and does not need the disk.
    let _ = session.persist().await;
    // It could still arrive, and would stay for good.
    if let Some(sent) = session.read(|state| state.unanswered_create) {
        sleep(MAX_WRITE_TIME.saturating_sub(sent.elapsed())).await;
    }
    let mut failures = retry_clean_up(session, &record, patience).await;
    tasks.renewal.shutdown().await;
    let delete = failures.is_empty();
    let retry_limit = if delete { patience } else { Duration::ZERO };
    let given_up = retry_for(retry_limit, || session.give_up_lease(delete)).await;
    failures.extend(given_up.err().map(|error| format!("the lease: {error}")));
    if failures.is_empty() {
        mark_cleaned_up(&*session.context.disk);
    } else {
        let failures = sanitize(&failures.join("; "));
        tracing::warn!("not everything was cleaned up, so run `upheaval cleanup`: {failures}");
    }
    drain_notifiers(session, tasks).await;
}

/// Waits out an outage, and after one hears from the lease first: a standby may have taken the run on.
/// Returns what could not be done.
async fn retry_clean_up(session: &Session, record: &Checkpoint, patience: Duration) -> Vec<String> {
    let began = Instant::now();
    let mut tries = 0;
    loop {
        let failures = if session.read(|state| state.lease.allows_rollback()) {
            tries += 1;
            let removed = store_and_clean_up(session, record).await;
            removed.unwrap_or_else(|error| vec![format!("the record of the run: {error}")])
        } else {
            vec!["the lease cannot be renewed".to_owned()]
        };
        if failures.is_empty() || tries == MAX_CLEAN_UP_TRIES || began.elapsed() > patience {
            return failures;
        }
        sleep(lease::LOOK_EVERY).await;
    }
}

/// Stores the verdict, then deletes the run's objects. Returns what could not be deleted.
async fn store_and_clean_up(session: &Session, record: &Checkpoint) -> ApiResult<Vec<String>> {
    let Session { api, context, platform, .. } = session;
    // A successor that found the checkpoint unfinished would see the clean-up as interference.
    session.write_checkpoint().await?;
    checkpoint::store_final_record(api, record, context.run_id.as_ref()).await?;
    let scope =
        session.read(|state| CleanupScope::for_drill(&context.drill, state.run(), *platform));
    let outcome = cleanup::clean_up(api, &scope, lease::RENEW_EVERY).await;
    outcome.warnings.iter().for_each(|warning| tracing::warn!("{}", sanitize(warning)));
    Ok(outcome.failures)
}

/// Runs `reset` with only the lease's renewal beside it, so that no standby takes over a cluster that is
/// still there.
pub async fn leave_for_reset(session: &Session, mut tasks: BackgroundTasks) {
    tasks.faults.shutdown().await;
    tasks.beside_driver.shutdown().await;
    session.update_quietly(|state| state.loaded = false);
    if !reset::run_or_await_reset(session).await {
        tracing::warn!("`reset` is left to finish");
        return leave_for_signal(session, tasks).await;
    }
    tasks.renewal.shutdown().await;
    write_reports_and_logs(session);
    drain_notifiers(session, &mut tasks).await;
}

async fn drain_notifiers(session: &Session, tasks: &mut BackgroundTasks) {
    session.update_quietly(|state| state.notifier = Notifier::default());
    notifier::wait_for_queued_posts(&mut tasks.notifiers).await;
}

pub async fn leave_for_signal(session: &Session, tasks: BackgroundTasks) {
    let signal = session.context.stop.signal().unwrap_or_default().to_owned();
    leave_for_resume(session, tasks, Event::Interrupted { signal }).await
}

/// Ends a fault in flight, and leaves the run for the same command to resume.
pub async fn leave_for_resume(session: &Session, mut tasks: BackgroundTasks, last_event: Event) {
    // A pod that the fault loop is creating must exist before it is deleted.
    session.context.stop.token.cancel();
    let _ = timeout(FAULT_LOOP_TIMEOUT, tasks.faults.join_next()).await;
    drop(tasks);
    session.record(program_loop::terminate_upgrade_program(session));
    fault_stop::end_fault_before_exit(session).await;
    session.record([last_event]);
    write_reports_and_logs(session);
    // Without this a successor waits for the lease to expire, which only delays it.
    let hand_over = async {
        session.write_checkpoint().await?;
        session.give_up_lease(false).await
    };
    let _ = timeout(HANDOVER_TIMEOUT, hand_over).await;
}
