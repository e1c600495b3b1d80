//! A process's part in a drill, from top to bottom: be admitted, start the tasks, drive, and shut down.

use std::sync::Arc;

use tokio::task::JoinSet;

use super::admission::Admission;
use super::context::{RunContext, StartRefusal};
use super::driver::Driver;
use super::node_leases;
use super::notifier::Notifier;
use super::probes::Prober;
use super::session::{AdmittedRun, Session};
use super::shutdown::BackgroundTasks;
use super::view::ViewState;
use super::{
    admission, clock_watch, evidence_writer, fault_loop, lease_renewal, output, own_status,
    persistence, program_loop, shutdown,
};
use crate::cluster::Api;
use crate::journal::Journal;
use crate::state::{Event, Run};

pub enum RunOutcome {
    /// Ended, interrupted or superseded, with its reports written.
    Ran(Arc<Run>),
    /// The plan of a dry run.
    Planned(String),
    /// By a signal, before this process had any part in a run.
    Stopped,
}

/// Runs, resumes or repeats the drill. Dropping the future is what a crash does.
pub async fn run(context: RunContext) -> Result<RunOutcome, StartRefusal> {
    let (api, view) = (Api::new(context.world.api()), context.view.clone());
    let admission = tokio::select! {
        biased;
        () = context.stop.requested() => return Ok(RunOutcome::Stopped),
        admission = admission::admit(&context, &api) => admission?,
    };
    let run = Arc::new(match admission {
        Admission::Planned(plan) => return Ok(RunOutcome::Planned(plan)),
        Admission::Finished(entries) => {
            let effect = "nothing is started, and its verdict stands";
            tracing::info!("this run has already ended; {effect}");
            let journal = Journal::open(context.disk.clone(), entries);
            output::write_or_warn(&*context.disk, output::reports(journal.run()));
            journal.run().clone()
        }
        Admission::Holder(admitted) => run_as_holder(context, api, *admitted).await,
    });
    view.show(ViewState::Over(run.clone()));
    Ok(RunOutcome::Ran(run))
}

async fn run_as_holder(context: RunContext, api: Api, admitted: AdmittedRun) -> Run {
    let mut tasks = BackgroundTasks::default();
    let notifier = Notifier::open(&context, &api, &mut tasks.notifiers);
    let session = Session::open(context, api, admitted, notifier);
    tasks.renewal.spawn(lease_renewal::renew(session.clone()));
    tasks.observers.spawn(persistence::persist_changes(session.clone()));
    let stop = &session.context.stop;
    let driven = tokio::select! {
        biased;
        () = session.superseded.cancelled() => None,
        () = stop.requested() => None,
        driven = drive(&session, &mut tasks) => Some(driven),
    };
    match driven {
        Some(Ok(())) => tokio::select! {
            biased;
            () = session.superseded.cancelled() => {
                if !session.read(|state| state.is_checkpointed()) {
                    shutdown::step_down(&session, tasks);
                }
            }
            () = stop.requested() => {}
            () = shutdown::finish(&session, &mut tasks) => {}
        },
        Some(Err(why)) => shutdown::leave(&session, tasks, Event::GaveUp { why }).await,
        None if session.superseded.is_cancelled() => shutdown::step_down(&session, tasks),
        None => {
            let signal = stop.signal().unwrap_or_default().to_owned();
            shutdown::leave(&session, tasks, Event::Interrupted { signal }).await
        }
    }
    session.read(|state| state.run().clone())
}

/// Returns once the run has ended, or with the reason why this process cannot go on.
async fn drive(session: &Arc<Session>, tasks: &mut BackgroundTasks) -> Result<(), String> {
    let (context, drill) = (&session.context, &session.context.drill);
    if session.read(|state| state.run().ended.is_some()) {
        return Ok(());
    }
    tasks.observers.spawn(clock_watch::watch_clocks(session.clone()));
    // Probes start first. An outage can hold up the watches, and the time since a resume counts as observed.
    for probe in &drill.probes {
        let prober = Prober::new(context, probe).unwrap_or_else(|why| Prober::unusable(probe, why));
        tasks.observers.spawn(prober.run(session.clone()));
    }
    // So do programs: an undo may be what brings the API back.
    if drill.target.programs().is_some() {
        tasks.observers.spawn(program_loop::run(session.clone()));
    }
    // And faults: one that an earlier process left may have to be healed first.
    if !drill.faults.is_empty() {
        tasks.faults.spawn(fault_loop::run(session.clone(), context.stop.token.child_token()));
    }
    session.load().await?;
    let driver = Driver::default();
    tasks.observers.spawn(evidence_writer::run(session.clone()));
    if !drill.listed_checks.is_empty() {
        tasks.observers.spawn(driver.observers.clone().run(session.clone()));
    }
    if drill.publish_operator {
        tasks.observers.spawn(own_status::publish(session.clone()));
    }
    if !drill.faults.is_empty() {
        tasks.observers.spawn(node_leases::watch_for_silence(session.clone()));
    }
    if drill.faults.iter().any(|it| it.kind.section.is_none()) {
        tasks.observers.spawn(node_leases::watch_renewals(session.clone()));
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
        () = driver.run(session) => Ok(()),
        failure = session.watch() => Err(failure),
        failure = died(&mut tasks.observers) => failure,
        failure = died(&mut tasks.faults) => failure,
    }
}
