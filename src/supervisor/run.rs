//! A process's part in a drill, from top to bottom: be admitted, start the tasks, drive, and shut down.

use super::batching;
use std::sync::Arc;

use tokio::task::JoinSet;

use super::admission::Admission;
use super::checks::CheckObservers;
use super::driver::DrillDriver;
use super::notifier::Notifier;
use super::probes::Prober;
use super::session::{AdmittedRun, Session};
use super::shutdown::BackgroundTasks;
use super::view::ViewState;
use super::{
    Consent, RunContext, StartRefusal, admission, clock_watch, evidence, expressions, fault_loop,
    lease_renewal, node_leases, output, own_status, persistence, program_loop, reset, shutdown,
};
use crate::cluster::Api;
use crate::journal::storage::Journal;
use crate::journal::{Event, JournalEntry, Run};

pub enum RunOutcome {
    /// Ended, interrupted or superseded, with its reports written.
    Ran(Arc<Run>),
    /// It had ended before, or in another process. This one started nothing.
    Repeated(Arc<Run>),
    /// The plan of a dry run.
    Planned(String),
    /// By a signal, before this process had any part in a run.
    Stopped,
}

/// Runs, resumes or repeats the drill. Dropping the future is what a crash does.
pub async fn run_drill(mut context: RunContext) -> Result<RunOutcome, StartRefusal> {
    // The journal after a `reset`. The process is then admitted anew, to what may be another cluster.
    let mut carried: Option<Vec<JournalEntry>> = None;
    let mut was_holder = false;
    let run = loop {
        let stop = context.stop.token.clone();
        let admitting = connect_and_admit(&mut context, carried.clone());
        let (api, admission) = match (stop.run_until_cancelled(admitting).await, carried.take()) {
            (None, Some(entries)) if was_holder => break Run::replay(&entries),
            (None, _) => {
                if !context.is_dry_run() {
                    admission::remove_look_pods(&context).await;
                }
                return Ok(RunOutcome::Stopped);
            }
            (Some(Err(refusal)), Some(entries)) if was_holder => {
                break reset::end_without_a_cluster(&context, entries, refusal).await;
            }
            (Some(admitted), _) => admitted?,
        };
        match admission {
            Admission::Planned(plan) => return Ok(RunOutcome::Planned(plan)),
            Admission::AfterReset(entries) => {
                carried = stop.run_until_cancelled(reset::await_previous(&context, entries)).await;
            }
            Admission::Finished(entries) => {
                break rewrite_finished_reports(&context, entries);
            }
            Admission::Holder(admitted) => {
                was_holder = true;
                let session = run_as_holder(context.clone(), api, *admitted).await;
                if !session.read(|state| {
                    state.is_running() && state.run().may_reset_have_replaced_cluster()
                }) {
                    break session.read(|state| state.run().clone());
                }
                carried = Some(session.read(|state| state.journal.entries().to_vec()));
                context.consent = Consent::Given;
            }
        }
    };
    let run = Arc::new(run);
    context.view.set_state(ViewState::Over(run.clone()));
    Ok(if was_holder { RunOutcome::Ran(run) } else { RunOutcome::Repeated(run) })
}

async fn connect_and_admit(
    context: &mut RunContext,
    carried: Option<Vec<JournalEntry>>,
) -> Result<(Api, Admission), StartRefusal> {
    if let Some(entries) = &carried {
        // Whichever context is current by now, the drill stays with its own.
        let name = Run::replay(entries).rounds.pop().and_then(|round| round.reset_context);
        let connection = context.world.reconnect(name).await;
        (context.world, context.server) = connection.map_err(StartRefusal::from_problem)?;
    }
    let api = Api::new(context.world.api());
    let admission = admission::admit(context, &api, carried).await?;
    Ok((api, admission))
}

fn rewrite_finished_reports(context: &RunContext, entries: Vec<JournalEntry>) -> Run {
    tracing::info!("this run has already ended, so nothing is started");
    let journal = Journal::open(context.disk.clone(), entries);
    let disk = &*context.disk;
    output::write_or_warn(disk, output::reports_keeping_schedule(journal.run(), disk));
    journal.run().clone()
}

async fn run_as_holder(context: RunContext, api: Api, admitted: AdmittedRun) -> Arc<Session> {
    let mut tasks = BackgroundTasks::default();
    let notifier = Notifier::start(&context, &api, &mut tasks.notifiers);
    let session = Session::open(context, api, admitted, notifier);
    tasks.renewal.spawn(lease_renewal::keep_renewing(session.clone()));
    tasks.beside_driver.spawn(persistence::persist_changes(session.clone()));
    let stop = &session.context.stop;
    let driven = tokio::select! {
        biased;
        () = session.superseded.cancelled() => None,
        () = stop.requested() => None,
        driven = run_with_tasks(&session, &mut tasks) => Some(driven),
    };

    match driven {
        Some(Ok(())) if session.read(|state| state.run().ended.is_none()) => {
            shutdown::leave_for_reset(&session, tasks).await
        }
        Some(Ok(())) => tokio::select! {
            biased;
            () = session.superseded.cancelled() => {
                if !session.read(|state| state.is_checkpointed()) {
                    shutdown::leave_superseded(&session, tasks);
                }
            }
            () = stop.requested() => {}
            () = shutdown::clean_up_finished_run(&session, &mut tasks) => {}
        },
        Some(Err(why)) => shutdown::leave_for_resume(&session, tasks, Event::GaveUp { why }).await,
        None if session.superseded.is_cancelled() => shutdown::leave_superseded(&session, tasks),
        None => shutdown::leave_for_signal(&session, tasks).await,
    }
    session
}

/// Returns once the run has ended or a `reset` is due, or with the reason why this process cannot go on.
async fn run_with_tasks(session: &Arc<Session>, tasks: &mut BackgroundTasks) -> Result<(), String> {
    let context = &session.context;
    let drill = session.drill();
    // The cluster cannot be read while it is being rebuilt.
    if session.read(|state| state.run().ended.is_some() || state.run().is_resetting()) {
        return Ok(());
    }
    tasks.beside_driver.spawn(clock_watch::detect_stalls_and_skew(session.clone()));
    // Probes start first. An outage can hold up the watches, and the time since a resume counts as observed.
    for probe in &drill.probes {
        let prober = Prober::new(context, probe).unwrap_or_else(|why| Prober::unusable(probe, why));
        tasks.beside_driver.spawn(prober.keep_sampling(session.clone()));
    }
    // So do programs: an undo may be what brings the API back.
    if drill.upgrade_programs().is_some() {
        tasks.beside_driver.spawn(program_loop::drive_programs(session.clone()));
    }
    // And faults: one that an earlier process left may have to be healed first.
    if !drill.faults.is_empty() {
        let token = context.stop.token.child_token();
        tasks.faults.spawn(fault_loop::drive_faults(session.clone(), token));
    }
    session.load_snapshot().await?;
    expressions::spawn_evaluators(session, &mut tasks.beside_driver).await;
    tasks.beside_driver.spawn(evidence::writer::keep_writing_evidence(session.clone()));
    tasks.beside_driver.spawn(batching::judge_late_batches(session.clone()));
    let has_defaults = session.read(|state| state.run().header.has_default_checks);
    let checks = Arc::new(CheckObservers::new(drill, has_defaults));
    tasks.beside_driver.spawn(checks.clone().observe_during_rounds(session.clone()));
    if drill.publish_operator {
        tasks.beside_driver.spawn(own_status::keep_publishing_status(session.clone()));
    }
    if !drill.faults.is_empty() {
        tasks.beside_driver.spawn(node_leases::detect_silent_victim(session.clone()));
        tasks.beside_driver.spawn(node_leases::poll_victim_lease(session.clone()));
    }
    // A task that died would leave the driver without news, or waiting for ever.
    let died = async |tasks: &mut JoinSet<()>| loop {
        match tasks.join_next().await {
            Some(Err(error)) => return Err(format!("a task of the drill failed: {error}")),
            Some(Ok(())) => {}
            None => std::future::pending().await,
        }
    };
    tokio::select! {
        biased;
        () = DrillDriver::default().step_until_done(session, &checks) => Ok(()),
        failure = session.keep_watching() => Err(failure),
        failure = died(&mut tasks.beside_driver) => failure,
        failure = died(&mut tasks.faults) => failure,
    }
}
