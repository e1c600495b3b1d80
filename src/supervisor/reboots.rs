//! The reboot loop: wait until one is due, fire it, wait for its outcome, remove its pod.

use std::{sync::Arc, time::Duration};

use jiff::Timestamp;
use tokio::time::sleep;
use tokio_util::sync::CancellationToken;

use super::{
    fire,
    session::{Session, State},
};
use crate::{
    cluster::reboot_pod,
    config::Reboots,
    drill::{
        health::{self, NodeProblem},
        objects::Meta,
        observe,
        quorum::Hold,
        reboot::{
            proof::{self, Judgement},
            schedule::Schedule,
        },
        snapshot::Source,
        state::Event,
        time::after,
    },
};

/// Some holds end with time, or show only in a fresh read.
const LOOK_AGAIN: Duration = Duration::from_secs(5);
const RETRY: Duration = Duration::from_millis(500);

enum Action {
    Wait(Option<Timestamp>),
    Record(Event),
    Verify,
    Withdraw { pod: String, reason: String },
    Remove { pod: String, uid: String },
    Fire(String),
    Hold(Hold),
}

pub struct Rebooter {
    pub session: Arc<Session>,
    pub settings: Reboots,
    /// A child of the stop token. Rollback and clean-up do not run under it.
    pub faults: CancellationToken,
}

/// A node stays Ready for most of a minute after it has gone down, and an upgrade may converge in that
/// time. Its lease shows sooner that the reboot has acted.
pub async fn watch_for_silence(session: Arc<Session>) {
    let awaited = |State { journal, reading, .. }: &mut State| {
        let round = journal
            .run()
            .current()
            .filter(|it| observe::reboots::awaits_its_effect(it, reading))?;
        Some(round.reboot_in_flight()?.intent.node.clone())
    };
    loop {
        sleep(LOOK_AGAIN).await;
        let Some(name) = session.read(awaited) else { continue };
        let fresh = session.read_afresh(vec![Source::Heartbeat(name.clone())]).await;
        let silent = session.read(|state| {
            let mut problems =
                state.snapshot.node(&name).map(|it| health::node_problems(&fresh, it));
            problems.as_mut().is_some_and(|it| it.any(|problem| problem == NodeProblem::Silent))
        });
        if silent && session.read(awaited) == Some(name) {
            session.record([Event::RebootSeenInUpgrade]);
        }
    }
}

impl Rebooter {
    pub fn schedule<'a>(&'a self, state: &'a State) -> Option<Schedule<'a>> {
        let (run, drill) = (state.journal.run(), &self.session.launch.drill);
        Some(Schedule {
            drill,
            settings: &self.settings,
            run,
            round: run.current()?,
            now: self.session.now(),
            wall: self.session.launch.clock.wall(),
        })
    }

    pub async fn run(self) {
        let session = &self.session;
        let mut removed = None;
        while !self.faults.is_cancelled() {
            let changed = session.changed();
            let until = match session.read(|state| self.next_action(state, removed.as_deref())) {
                Action::Wait(until) => until,
                Action::Hold(hold) => {
                    self.hold(&hold);
                    Some(after(session.now(), LOOK_AGAIN))
                }
                Action::Record(event) => {
                    session.record([event]);
                    continue;
                }
                Action::Verify => {
                    self.faults.run_until_cancelled(session.verify(Vec::new())).await;
                    continue;
                }
                Action::Withdraw { pod, reason } => {
                    let uid =
                        session.read(|state| self.live_pod(state, None).map(|it| it.uid.clone()));
                    if self.delete(&pod).await {
                        removed = uid;
                        session.record([Event::RebootWithdrawn { reason }]);
                    }
                    continue;
                }
                Action::Remove { pod, uid } => {
                    removed = self.delete(&pod).await.then_some(uid);
                    continue;
                }
                Action::Fire(node) => {
                    if let Err(hold) = fire::attempt(&self, &node).await {
                        self.hold(&hold);
                        self.faults.run_until_cancelled(sleep(LOOK_AGAIN)).await;
                    }
                    continue;
                }
            };
            tokio::select! {
                biased;
                () = self.faults.cancelled() => {}
                () = changed => {}
                () = session.launch.clock.sleep_until(until) => {}
            }
        }
    }

    /// `removed` is the uid of a pod whose deletion the watch may not have shown yet.
    fn live_pod<'a>(&self, state: &'a State, removed: Option<&str>) -> Option<&'a Meta> {
        let mut pods =
            state.snapshot.metadata(&Source::RebootPods(self.settings.namespace.clone()));
        pods.find(|pod| pod.deletion_timestamp.is_none() && Some(pod.uid.as_str()) != removed)
    }

    fn next_action(&self, state: &State, removed: Option<&str>) -> Action {
        if !state.loaded {
            return Action::Wait(None);
        }
        let schedule = self.schedule(state);
        let removal = self
            .live_pod(state, removed)
            // Without the lease, the pod may be a successor's.
            .filter(|_| state.tenure.may_start_a_fault())
            .map(|pod| Action::Remove { pod: pod.name.clone(), uid: pod.uid.clone() });
        if let Some(schedule) = schedule
            && let Some(reboot) = schedule.round.reboot_in_flight()
        {
            let Schedule { settings, run, round, now, .. } = schedule;
            let judgement = proof::judge(settings, run, round, reboot, &state.snapshot, now);
            let armed = reboot.intent.pod.clone().filter(|_| reboot.withdrawn.is_none());
            return match (judgement, armed.zip(schedule.objection(&state.snapshot))) {
                (Judgement::Ended(end), _) => Action::Record(Event::RebootEnded(end)),
                (Judgement::Verify, _) => Action::Verify,
                (Judgement::Wait(_), Some((pod, reason))) => Action::Withdraw { pod, reason },
                // A request that got no answer can make the pod again after it was withdrawn.
                (Judgement::Wait(until), None) => removal
                    .filter(|_| reboot.withdrawn.is_some())
                    .unwrap_or(Action::Wait(Some(until))),
            };
        }
        if let Some(removal) = removal {
            return removal;
        }
        let Some(schedule) = schedule else { return Action::Wait(None) };
        match schedule.due() {
            Some(due) if due <= schedule.now => match schedule.pick(&state.snapshot) {
                Ok(node) => Action::Fire(node.name().to_owned()),
                Err(hold) => Action::Hold(hold),
            },
            _ if schedule.round.hold().is_some() => Action::Record(Event::Hold {
                reason: None,
                message: "no reboot is due any more".to_owned(),
            }),
            due => Action::Wait(due),
        }
    }

    fn hold(&self, hold: &Hold) {
        let known = |state: &mut State| {
            Some(state.journal.run().current()?.hold()?.reason == hold.reason())
        };
        if self.session.read(known) != Some(true) {
            self.session.record([Event::Hold {
                reason: Some(hold.reason().to_owned()),
                message: hold.to_string(),
            }]);
        }
    }

    async fn delete(&self, pod: &str) -> bool {
        let deleted =
            reboot_pod::delete(&self.session.api, &self.settings.namespace, pod).await.is_ok();
        if !deleted {
            self.faults.run_until_cancelled(sleep(RETRY)).await;
        }
        deleted
    }
}
