//! The only code that starts a reboot: a fresh read, the guard, the record, a last look, and then the
//! request.

use std::time::Duration;

use jiff::Timestamp;
use tokio::time::{Instant, sleep};

use super::{reboots::Rebooter, session::State};
use crate::{
    cluster::{Backoff, reboot_pod, world::RebootCommand},
    drill::{
        health,
        quorum::{self, Hold},
        snapshot::{Snapshot, Source},
        state::{Event, Outcome, RebootEnd, RebootIntent},
        time::after,
    },
};

/// A reboot that has not gone out this long after its read began needs another.
const FRESH_FOR: Duration = Duration::from_secs(8);

struct Cleared {
    intent: RebootIntent,
    read_at: Instant,
    /// By the API server's clock.
    server_time: Timestamp,
}

pub async fn attempt(rebooter: &Rebooter, node: &str) -> Result<(), Hold> {
    let Rebooter { session, settings, faults } = rebooter;
    let preparing = async {
        holds_lease(rebooter)?;
        session.persist().await.map_err(Hold::CannotRecord)?;
        let image = match settings.command {
            Some(_) => String::new(),
            None => reboot_pod::image(&session.api, settings, session.openshift, node)
                .await
                .map_err(|error| Hold::Unreadable {
                    what: "the node's machine-config-daemon pod".to_owned(),
                    why: error.to_string(),
                })?,
        };
        Ok(clear(rebooter, node).await?.map(|cleared| (cleared, image)))
    };
    let Some((cleared, image)) = faults.run_until_cancelled(preparing).await.unwrap_or(Ok(None))?
    else {
        return Ok(());
    };
    session.record([Event::RebootRequested(Box::new(cleared.intent.clone()))]);
    let recorded = faults.run_until_cancelled(session.persist()).await.unwrap_or(Ok(()));
    let sent = match (recorded, &settings.command) {
        (Err(why), _) => Err(Hold::CannotRecord(why).to_string()),
        (Ok(()), Some(template)) => by_command(rebooter, &cleared, template).await,
        (Ok(()), None) => by_pod(rebooter, &cleared, &image).await,
    };
    if let Err(reason) = sent {
        session.record([Event::RebootCalledOff { reason }]);
        faults.run_until_cancelled(sleep(FRESH_FOR / 2)).await;
    }
    Ok(())
}

fn holds_lease(rebooter: &Rebooter) -> Result<(), Hold> {
    if rebooter.session.read(|state| state.tenure.may_start_a_fault()) {
        Ok(())
    } else {
        Err(Hold::LeaseStale)
    }
}

/// Asks the guard about a snapshot read just now. Nothing if that shows the reboot to be no longer due.
async fn clear(rebooter: &Rebooter, name: &str) -> Result<Option<Cleared>, Hold> {
    let session = &rebooter.session;
    let mut sources = session.read(|state| {
        let mut sources = session.sources(state);
        sources.retain(|it| {
            !matches!(it, Source::Pods(..) | Source::Selected(_) | Source::RebootPods(_))
        });
        sources.extend(health::sources::heartbeats(&state.snapshot));
        sources.extend([Source::Node(name.to_owned()), Source::Heartbeat(name.to_owned())]);
        sources
    });
    sources.sort();
    sources.dedup();
    let read_at = Instant::now();
    let fresh = session.read_afresh(sources).await;
    let server_time = fresh.server_time.unwrap_or(session.launch.clock.wall());
    let intent = session.read(|state| intent(rebooter, state, &fresh, name))?;
    Ok(intent.map(|intent| Cleared { intent, read_at, server_time }))
}

fn intent(
    rebooter: &Rebooter,
    state: &State,
    fresh: &Snapshot,
    name: &str,
) -> Result<Option<RebootIntent>, Hold> {
    let Some(schedule) =
        rebooter.schedule(state).filter(|it| it.due().is_some_and(|due| due <= it.now))
    else {
        return Ok(None);
    };
    let node = fresh
        .node(name)
        .or(state.snapshot.node(name).filter(|_| fresh.troubles().next().is_some()));
    let node = node.ok_or(Hold::NoCandidate)?;
    schedule.permitted()?;
    schedule.guard(fresh, node)?;
    let (run, round) = (schedule.run, schedule.round);
    let pod =
        format!("upheaval-{}-{}-{}", run.header.uid, round.plan.number, round.reboots.len() + 1);
    Ok(Some(RebootIntent {
        node: name.to_owned(),
        mode: schedule.mode(),
        voter: schedule.is_of_the_control_plane(fresh, node),
        boot_id: node.boot_id().to_owned(),
        machine_id: node.status.node_info.machine_id.clone(),
        machine_config: node.current_config().to_owned(),
        based_on: node.metadata.resource_version.clone(),
        pod: rebooter.settings.command.is_none().then_some(pod),
        already_down: quorum::unhealthy_nodes(&schedule.control_plane_problems(fresh))
            .into_keys()
            .map(str::to_owned)
            .collect(),
    }))
}

/// Whether anything has come up, by the watches, since the fresh read.
fn last_look(rebooter: &Rebooter, cleared: &Cleared) -> Result<(), String> {
    if cleared.read_at.elapsed() > FRESH_FOR {
        return Err("the read that it rested on has grown old".to_owned());
    }
    holds_lease(rebooter).map_err(|hold| hold.to_string())?;
    rebooter.session.read(|state| {
        let schedule = rebooter
            .schedule(state)
            .filter(|it| !it.round.faults_over && !rebooter.faults.is_cancelled());
        let schedule = schedule.ok_or("no more faults are to start")?;
        schedule
            .still_safe(&state.snapshot, &cleared.intent.node)
            .map_err(|hold| hold.to_string())?;
        schedule.objection(&state.snapshot).map_or(Ok(()), Err)
    })
}

fn not_fired(rebooter: &Rebooter, detail: String) {
    rebooter.session.record([Event::RebootEnded(RebootEnd {
        outcome: Outcome::NotFired,
        boot_id_after: None,
        detail,
        observer: false,
    })]);
}

/// Fails only if the pod surely does not exist.
async fn by_pod(rebooter: &Rebooter, cleared: &Cleared, image: &str) -> Result<(), String> {
    let (Rebooter { session, settings, .. }, intent) = (rebooter, &cleared.intent);
    let order = reboot_pod::Order {
        name: intent.pod.as_deref().unwrap_or_default(),
        node: &intent.node,
        image,
        mode: intent.mode,
        boot_id: &intent.boot_id,
        expires: after(cleared.server_time, settings.start_timeout),
    };
    let (mut may_exist, mut backoff) = (false, Backoff::default());
    loop {
        if let Err(reason) = last_look(rebooter, cleared) {
            return if may_exist { Ok(()) } else { Err(reason) };
        }
        let Err(error) = reboot_pod::create(&session.api, &settings.namespace, &order).await else {
            return Ok(());
        };
        may_exist |= error.code().is_none_or(|code| code == 409 || code >= 500);
        if !error.may_pass() && !error.is_conflict() {
            if !may_exist {
                not_fired(rebooter, format!("its pod was refused: {error}"));
            }
            return Ok(());
        }
        let seen = |state: &mut State| {
            state
                .snapshot
                .metadata(&Source::RebootPods(settings.namespace.clone()))
                .any(|pod| pod.name == order.name)
        };
        rebooter.faults.run_until_cancelled(sleep(backoff.delay(&error))).await;
        if session.read(seen) {
            return Ok(());
        }
    }
}

/// Fails only if the command was not run.
async fn by_command(
    rebooter: &Rebooter,
    cleared: &Cleared,
    template: &[String],
) -> Result<(), String> {
    let (Rebooter { session, settings, faults }, intent) = (rebooter, &cleared.intent);
    last_look(rebooter, cleared)?;
    let cancelled = faults.child_token();
    let command = RebootCommand {
        template,
        node: &intent.node,
        mode: intent.mode,
        limit: settings.start_timeout,
        cancelled: cancelled.clone(),
    };
    let object = async {
        loop {
            let changed = session.changed();
            match session.read(|state| rebooter.schedule(state)?.objection(&state.snapshot)) {
                Some(reason) => break session.record([Event::RebootWithdrawn { reason }]),
                None => changed.await,
            }
        }
        cancelled.cancel();
        std::future::pending().await
    };
    let ended = tokio::select! {
        biased;
        ended = session.launch.world.reboot(command) => ended,
        never = object => never,
    };
    match ended {
        // Not even a failure proves anything: `ssh node reboot` fails when it works.
        Ok(ended) => {
            session.record([Event::CommandEnded { status: ended.status, output: ended.output }])
        }
        Err(why) => not_fired(rebooter, why),
    }
    Ok(())
}
