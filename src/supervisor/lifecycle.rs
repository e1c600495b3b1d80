//! The holder's tasks, from their start to each way out: the verdict, a signal, or a lost lease.

use std::{
    sync::{Arc, Mutex},
    time::Duration,
};

use tokio::{
    task::JoinSet,
    time::{Instant, sleep, timeout},
};

use super::{
    Launch, Shown,
    admission::{Seat, note_clean_up},
    announce::Outbox,
    driver::Driver,
    gaps,
    keeper::{self, Tenure},
    output, own_operator,
    probes::Prober,
    reboots::{self, Rebooter},
    session::{self, Session, State},
};
use crate::{
    cluster::{
        Api,
        checkpoint::{self, Checkpoint},
        cleanup, lease, patiently, reboot_pod,
    },
    drill::{
        deadline::BLIND_GRACE,
        state::{Event, Run, record_entries},
        target::target_of,
        text::plain,
        time::after,
    },
    journal::Journal,
};

/// The three waits on a signal add up to well under three seconds.
const FOR_A_CALL_IN_FLIGHT: Duration = Duration::from_millis(600);
const TO_DISARM: Duration = Duration::from_millis(1000);
const WORTH_A_GAP: Duration = Duration::from_millis(200);
const TO_HAND_OVER: Duration = Duration::from_millis(700);
const TRIES_TO_CLEAN_UP: u32 = 30;
const FOR_LAST_MESSAGES: Duration = Duration::from_secs(3);

/// Grouped by when they stop. Dropping a group aborts its tasks.
#[derive(Default)]
struct Tasks {
    observers: JoinSet<()>,
    reboots: JoinSet<()>,
    renewal: JoinSet<()>,
    messengers: JoinSet<()>,
}

pub async fn run(launch: Launch, api: Api, seat: Seat) -> Run {
    let mut tasks = Tasks::default();
    let session = open(launch, api, seat, &mut tasks);
    let stop = &session.launch.stop;
    let drilled = tokio::select! {
        biased;
        () = session.superseded.cancelled() => None,
        () = stop.requested() => None,
        drilled = drill(&session, &mut tasks) => Some(drilled),
    };
    match drilled {
        Some(Ok(())) => tokio::select! {
            biased;
            () = session.superseded.cancelled() => {
                if !session.read(|state| state.is_in_the_checkpoint()) {
                    step_down(&session, tasks);
                }
            }
            () = stop.requested() => {}
            () = finish(&session, &mut tasks) => {}
        },
        Some(Err(why)) => leave(&session, tasks, Event::GaveUp { why }).await,
        None if session.superseded.is_cancelled() => step_down(&session, tasks),
        None => {
            let signal = stop.signal().unwrap_or_default().to_owned();
            leave(&session, tasks, Event::Interrupted { signal }).await
        }
    }
    session.read(|state| state.journal.run().clone())
}

fn open(launch: Launch, api: Api, seat: Seat, tasks: &mut Tasks) -> Arc<Session> {
    let journal = Journal::open(launch.disk.clone(), seat.entries);
    for entry in journal.entries().iter().rev().take(seat.added).rev() {
        session::log(entry, journal.run());
    }
    let holder = seat.lease.spec.holder_identity.clone();
    let tenure = Tenure {
        lease: seat.lease,
        trusted_until: seat.lease_sent + lease::TRUSTED_FOR,
        refused: None,
        rival: String::new(),
        saved: journal.essential_seq(),
        synced: 0,
    };
    let outbox = Outbox::open(&launch, &api, &mut tasks.messengers);
    let session = Arc::new(Session {
        target: target_of(&launch.drill),
        launch,
        api,
        openshift: seat.openshift,
        holder,
        checkpoint: seat.checkpoint_version.into(),
        superseded: <_>::default(),
        state: Mutex::new(State {
            journal,
            snapshot: <_>::default(),
            loaded: false,
            reading: <_>::default(),
            tenure,
            outbox,
        }),
        changes: <_>::default(),
    });
    session.read(|state| session.mention_disk(state));
    session.launch.view.show(Shown::Running(Arc::downgrade(&session)));
    tasks.renewal.spawn(keeper::renew(session.clone()));
    tasks.observers.spawn(keeper::keep_up(session.clone()));
    session
}

async fn drill(session: &Arc<Session>, tasks: &mut Tasks) -> Result<(), String> {
    let (launch, drill) = (&session.launch, &session.launch.drill);
    if session.read(|state| state.journal.run().ended.is_some()) {
        return Ok(());
    }
    tasks.observers.spawn(gaps::pulse(session.clone()));
    // First, since an outage can hold up the watches, and the time since the resume counts as observed.
    for probe in &drill.probes {
        let prober = Prober::new(launch, probe).unwrap_or_else(|why| Prober::unusable(probe, why));
        tasks.observers.spawn(prober.run(session.clone()));
    }
    session.load().await?;
    if drill.publish_operator {
        tasks.observers.spawn(own_operator::publish_operator(session.clone()));
    }
    if let Some(settings) = drill.reboots.clone() {
        tasks.observers.spawn(reboots::watch_for_silence(session.clone()));
        tasks.reboots.spawn(
            Rebooter {
                session: session.clone(),
                settings,
                faults: launch.stop.token.child_token(),
            }
            .run(),
        );
    }
    // A task that died would leave the driver blind or waiting for ever.
    let died = async |tasks: &mut JoinSet<()>| loop {
        match tasks.join_next().await {
            Some(Err(error)) => return Err(format!("a task of the drill failed: {error}")),
            Some(Ok(())) => {}
            None => std::future::pending().await,
        }
    };
    tokio::select! {
        biased;
        () = Driver::new(session).run() => Ok(()),
        failure = session.watch() => Err(failure),
        failure = died(&mut tasks.observers) => failure,
        failure = died(&mut tasks.reboots) => failure,
    }
}

fn write_files(session: &Session) {
    let files = session.read(|state| {
        if state.journal.trouble().is_some() {
            state.journal.rewrite();
        }
        output::everything(state.journal.run(), &state.snapshot)
    });
    output::write_or_warn(&*session.launch.disk, files);
}

fn step_down(session: &Session, tasks: Tasks) {
    drop(tasks);
    let by = session.read(|state| state.tenure.rival.clone());
    session.record([Event::Superseded { by }]);
    write_files(session);
}

/// If this is cut short, the checkpoint stays, and the same command takes it up again.
async fn finish(session: &Session, tasks: &mut Tasks) {
    write_files(session);
    tasks.reboots.shutdown().await;
    tasks.observers.shutdown().await;
    let record = session.read(|State { journal, outbox, .. }| {
        *outbox = Outbox::default();
        Checkpoint::new(
            &session.holder,
            journal.essential_seq(),
            record_entries(journal.run(), journal.entries()),
        )
    });
    // The clean-up tries the checkpoint again, and does not need the disk.
    let _ = session.persist().await;
    let mut failures = clean_up(session, &record).await;
    tasks.renewal.shutdown().await;
    let (delete, patience) =
        (failures.is_empty(), if failures.is_empty() { BLIND_GRACE } else { Duration::ZERO });
    let given_up = patiently(patience, || session.give_up_lease(delete)).await;
    failures.extend(given_up.err().map(|error| format!("the lease: {error}")));
    if failures.is_empty() {
        note_clean_up(&*session.launch.disk);
    } else {
        tracing::warn!(
            "not everything was cleaned up, so run `upheaval cleanup`: {}",
            plain(&failures.join("; "))
        );
    }
    let _ =
        timeout(FOR_LAST_MESSAGES, async { while tasks.messengers.join_next().await.is_some() {} })
            .await;
}

/// Waits out an outage, and after one hears from the lease first: a standby may have taken the run on.
/// Returns what could not be done.
async fn clean_up(session: &Session, record: &Checkpoint) -> Vec<String> {
    let (api, launch) = (&session.api, &session.launch);
    let (began, mut tries) = (Instant::now(), 0);
    loop {
        let failures = if session.read(|state| state.tenure.may_reverse()) {
            tries += 1;
            let scope = cleanup::Scope::of_drill(&launch.drill);
            // A successor that found the checkpoint unfinished would take the clean-up for meddling.
            let recorded = async {
                session.save().await?;
                checkpoint::leave_record(api, record, launch.run_id.as_ref()).await
            };
            match recorded.await {
                Ok(()) => {
                    let outcome = cleanup::sweep(api, &scope, lease::RENEW_EVERY).await;
                    outcome
                        .warnings
                        .first()
                        .inspect(|warning| tracing::warn!("{}", plain(warning)));
                    outcome.failures
                }
                Err(error) => vec![format!("the record of the run: {error}")],
            }
        } else {
            vec!["the lease cannot be renewed".to_owned()]
        };
        if failures.is_empty() || tries == TRIES_TO_CLEAN_UP || began.elapsed() > BLIND_GRACE {
            return failures;
        }
        sleep(lease::LOOK_EVERY).await;
    }
}

/// Disarms, and leaves the run for the same command to resume.
async fn leave(session: &Session, mut tasks: Tasks, farewell: Event) {
    let (api, launch) = (&session.api, &session.launch);
    // A pod that the reboot loop is creating must exist before it is deleted.
    launch.stop.token.cancel();
    let _ = timeout(FOR_A_CALL_IN_FLIGHT, tasks.reboots.join_next()).await;
    drop(tasks);
    let blind_since = session.now();
    let armed =
        session.read(|state| state.journal.run().current()?.reboot_in_flight()?.intent.pod.clone());
    if let Some((settings, pod)) = launch.drill.reboots.as_ref().zip(armed) {
        let delete = || reboot_pod::delete(api, &settings.namespace, &pod);
        let deleted = timeout(TO_DISARM, patiently(TO_DISARM, delete)).await;
        // A successor takes all the time up to our last entry for observed.
        if session.now() > after(blind_since, WORTH_A_GAP) {
            session.record([Event::Unobserved { since: blind_since, clock_jump: false }]);
        }
        match deleted {
            Ok(Ok(())) => session
                .record([Event::RebootWithdrawn { reason: "the process is stopping".to_owned() }]),
            _ => tracing::warn!(
                "pod {pod} could not be deleted; it can do nothing once its `startTimeout` is over"
            ),
        }
    }
    session.record([farewell]);
    write_files(session);
    // Without this a successor waits for the lease to expire, which is all the harm.
    let _ = timeout(TO_HAND_OVER, async {
        session.save().await?;
        session.give_up_lease(false).await
    })
    .await;
}
