//! Takes the run from round to round, and each round from step to step.

use std::time::Duration;

use tokio::time::sleep;

use super::{
    output, preflight,
    session::{Session, State},
};
use crate::{
    cluster::{Backoff, Collection, Error, feed::Change, patiently, read, write},
    config::AuditMode,
    drill::{
        audit,
        deadline::{self, BLIND_GRACE, Deadline},
        rounds::{self, Next},
        snapshot::Source,
        state::{Check, CheckKind, Event, IdleReason, Verdict},
        step::{Blocked, Obstacle, Situation, Step},
        target::Write,
        text::some_of,
        time::{after, human},
    },
};

pub struct Driver<'a> {
    session: &'a Session,
    blocked: Option<Blocked>,
    backoff: Backoff,
    /// What a failed write was aimed at. The write may have landed, so it is read before the next.
    unsure_of: Option<Source>,
    /// The last step read every source.
    just_verified: bool,
}

impl<'a> Driver<'a> {
    pub fn new(session: &'a Session) -> Self {
        Self {
            session,
            blocked: None,
            backoff: Backoff::default(),
            unsure_of: None,
            just_verified: false,
        }
    }

    /// Returns once the journal says that the run has ended.
    pub async fn run(mut self) {
        let session = self.session;
        loop {
            let changed = session.changed();
            let Some(step) = session.read(|state| self.next_step(state)) else { return };
            if !matches!(step, Step::Begin(_) | Step::Advance(_) | Step::Reverse(_) | Step::Verify)
            {
                self.blocked = None;
            }
            self.just_verified = false;
            match step {
                Step::Record(events) => {
                    let round_ends = events.contains(&Event::RoundEnded);
                    session.record(events);
                    if round_ends {
                        self.wrap_up_round();
                    }
                }
                Step::Wait(until) => tokio::select! {
                    biased;
                    () = changed => {}
                    () = session.launch.clock.sleep_until(until) => {}
                },
                Step::Verify => self.just_verified = session.verify().await,
                Step::Audit => session.record([Event::Checked(self.audit().await)]),
                Step::Begin(_) if !session.read(|state| state.is_persisted()) => {
                    if let Err(why) = session.persist().await {
                        self.hold_back(why).await;
                    }
                }
                Step::Begin(write) | Step::Advance(write)
                    if session.read(|it| it.tenure.may_start_a_fault()) =>
                {
                    self.send(write).await;
                }
                Step::Reverse(write) if session.read(|state| state.tenure.may_reverse()) => {
                    self.send(write).await
                }
                Step::Begin(_) | Step::Advance(_) | Step::Reverse(_) => {
                    self.hold_back("the drill's lease cannot be renewed".to_owned()).await;
                }
            }
        }
    }

    fn next_step(&self, state: &State) -> Option<Step> {
        let (session, run) = (self.session, state.journal.run());
        if run.ended.is_some() {
            return None;
        }
        let Some(round) = run.current() else { return Some(self.between_rounds(state)) };
        let situation = Situation {
            drill: &session.launch.drill,
            target: &*session.target,
            run,
            round,
            snapshot: &state.snapshot,
            reading: &state.reading,
            blocked: self.blocked.as_ref(),
            now: session.now(),
        };
        Some(situation.next_step())
    }

    fn between_rounds(&self, state: &State) -> Step {
        let (session, run, snapshot) = (self.session, state.journal.run(), &state.snapshot);
        let (drill, target, now) = (&session.launch.drill, &*session.target, session.now());
        let idle_since =
            |reason| run.idle.as_ref().filter(|idle| idle.value.0 == reason).map(|idle| idle.at);
        let number = match rounds::next(drill, target.hops(), run, now) {
            Next::End => {
                let aborted = || {
                    Check::new(
                        drill,
                        CheckKind::NotAborted,
                        Verdict::Inconclusive,
                        "the drill was aborted",
                    )
                };
                return Step::Record(vec![Event::RunEnded { check: run.aborted.then(aborted) }]);
            }
            Next::Wait { reason, until, .. } if idle_since(reason).is_some() => {
                return Step::Wait(until);
            }
            Next::Wait { reason, message, .. } => {
                return Step::Record(vec![Event::Idle { reason, message }]);
            }
            Next::Start(number) => number,
        };
        let mut problems =
            preflight::of_cluster(drill, target, snapshot, rounds::hop_of(number, target.hops()))
                .problems;
        problems.extend(deadline::worst_trouble(snapshot).map(deadline::describe));
        problems.extend(state.journal.trouble().map(str::to_owned));
        if problems.is_empty() {
            return match self.just_verified {
                true => Step::Record(vec![Event::RoundStarted(Box::new(rounds::plan(
                    drill,
                    target,
                    snapshot,
                    run.header.seed,
                    number,
                )))]),
                false => Step::Verify,
            };
        }
        let problems = some_of(&problems, 3, "; ");
        let Some(since) = idle_since(IdleReason::Unfit) else {
            return Step::Record(vec![Event::Idle {
                reason: IdleReason::Unfit,
                message: format!("a fit cluster: {problems}"),
            }]);
        };
        let limit = rounds::wait_limit(drill);
        match deadline::judge(after(since, limit), run, snapshot, now) {
            // The disk is the one thing here that can recover without a word from the cluster.
            Deadline::Ahead(until) => {
                Step::Wait(Some(until.min(after(now, Duration::from_secs(10)))))
            }
            Deadline::Unverified => Step::Verify,
            Deadline::Passed | Deadline::Blind { .. } => {
                let message =
                    format!("round {number} could not start within {}: {problems}", human(limit));
                Step::Record(vec![Event::RunEnded {
                    check: Some(Check::new(drill, CheckKind::FitForRound, Verdict::Fail, message)),
                }])
            }
        }
    }

    fn wrap_up_round(&self) {
        let launch = &self.session.launch;
        let files = self.session.read(|state| {
            if let Some(repeat) = &launch.drill.repeat {
                state.journal.prune(repeat.keep);
            }
            let more = rounds::next(
                &launch.drill,
                self.session.target.hops(),
                state.journal.run(),
                self.session.now(),
            ) != Next::End;
            more.then(|| output::everything(state.journal.run(), &state.snapshot))
        });
        output::write_or_warn(&*launch.disk, files.unwrap_or_default());
    }

    fn block(&mut self, obstacle: Obstacle, message: String) {
        let since = self
            .blocked
            .take()
            .filter(|blocked| blocked.obstacle == obstacle)
            .map(|blocked| blocked.since);
        if since.is_none() && obstacle != Obstacle::Passing {
            self.session.record([Event::Notice {
                message: format!("the API refuses our request: {message}"),
            }]);
        }
        self.blocked =
            Some(Blocked { since: since.unwrap_or(self.session.now()), obstacle, message });
    }

    async fn hold_back(&mut self, why: String) {
        // If the reads are denied too, that is the cause to report.
        let denial = self.session.read(|it| {
            deadline::worst_trouble(&it.snapshot)
                .filter(|(_, it)| it.denied)
                .map(deadline::describe)
        });
        match denial {
            Some(denial) => self.block(Obstacle::Denied, denial),
            None => self.block(Obstacle::Passing, why),
        }
        sleep(Duration::from_millis(250)).await;
    }

    async fn send(&mut self, write: Write) {
        let session = self.session;
        if let Some(source) = self.unsure_of.clone() {
            match session.reread(vec![source]).await {
                Ok(()) => self.unsure_of = None,
                Err(error) => self.failed(error).await,
            }
            return;
        }
        let source = write.source().clone();
        match write::send(&session.api, &write).await {
            Ok(object) => {
                self.blocked = None;
                self.backoff.reset();
                match object {
                    Some(object) => drop(session.take_in(&source, Change::Put(object))),
                    None => self.unsure_of = Some(source),
                }
            }
            Err(error) => {
                self.unsure_of = Some(source);
                self.failed(error).await;
            }
        }
    }

    async fn failed(&mut self, error: Error) {
        let first_conflict = error.is_conflict() && self.blocked.is_none();
        let obstacle = match error.code() {
            Some(401 | 403) => Obstacle::Denied,
            Some(400 | 422) => Obstacle::Rejected,
            _ => Obstacle::Passing,
        };
        self.block(obstacle, error.to_string());
        if !first_conflict {
            sleep(self.backoff.delay(&error)).await;
        }
    }

    async fn audit(&self) -> Check {
        let (session, drill) = (self.session, &self.session.launch.drill);
        let daemon_sets = Collection::DAEMON_SETS;
        let strict = drill.audit == AuditMode::Fail;
        let external_topology = session.read(|state| state.snapshot.topology() == Some("External"));
        let rules = audit::Rules { external_topology, ..audit::Rules::default() };
        let (result, message) =
            match patiently(BLIND_GRACE, || read::all(&session.api, &daemon_sets)).await {
                Err(error) => {
                    (Verdict::Inconclusive, format!("the DaemonSets could not be read: {error}"))
                }
                Ok(sets) => match audit::findings(&sets, &rules)
                    .iter()
                    .map(ToString::to_string)
                    .collect::<Vec<_>>()
                {
                    findings if findings.is_empty() => (
                        Verdict::Pass,
                        format!("{} DaemonSets conform", audit::audited(&sets, &rules)),
                    ),
                    findings => (Verdict::Fail, some_of(&findings, 10, "; ")),
                },
            };
        match result {
            Verdict::Pass => Check::new(drill, CheckKind::Audit, result, message),
            _ if strict => Check::new(drill, CheckKind::Audit, result, message),
            _ => Check::new(drill, CheckKind::Audit, Verdict::Pass, format!("warning: {message}")),
        }
    }
}
