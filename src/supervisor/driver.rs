//! Takes the run from round to round, and each round from step to step.

use std::time::Duration;

use tokio::time::{Instant, sleep};

use super::{
    audit, output,
    session::{Session, State},
    writer::Writer,
};
use crate::drill::{
    deadline::{self, Deadline},
    health, preflight,
    rounds::{self, Next},
    snapshot::Source,
    state::{Check, CheckKind, Event, IdleReason, Run, Verdict},
    step::{self, Situation, Step},
    text::some_of,
    time::{after, human},
};

/// A lease that cannot be renewed delays a verdict by no more than this.
const TO_HEAR_THE_LEASE: Duration = Duration::from_secs(60);

pub struct Driver<'a> {
    session: &'a Session,
    writer: Writer<'a>,
    /// The last step read every source.
    just_verified: bool,
    has_heartbeats: bool,
    /// Since when a verdict has been waiting for the lease.
    doubtful_since: Option<Instant>,
}

impl<'a> Driver<'a> {
    pub fn new(session: &'a Session) -> Self {
        Self {
            session,
            writer: Writer::new(session),
            just_verified: false,
            has_heartbeats: false,
            doubtful_since: None,
        }
    }

    /// Returns once the journal says that the run has ended.
    pub async fn run(mut self) {
        let session = self.session;
        loop {
            let changed = session.changed();
            let Some(step) = session.read(|state| self.next_step(state)) else { return };
            if std::mem::take(&mut self.has_heartbeats) {
                // They are not watched, and would seem to fall silent.
                session.read(|it| {
                    it.snapshot.retain(|source| !matches!(source, Source::Heartbeat(_)))
                });
            }
            if !matches!(step, Step::Begin(_) | Step::Advance(_) | Step::Reverse(_) | Step::Verify)
            {
                self.writer.blocked = None;
            }
            self.just_verified = false;
            if self.must_hear_the_lease_before(&step) {
                sleep(Duration::from_millis(250)).await;
                continue;
            }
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
                Step::Verify => {
                    let heartbeats = session.read(|it| health::sources::heartbeats(&it.snapshot));
                    self.just_verified = session.verify(heartbeats).await;
                    self.has_heartbeats = true;
                }
                Step::Audit => session.record([Event::Checked(audit::check(session).await)]),
                Step::Begin(_) if !session.read(|state| state.is_persisted()) => {
                    if let Err(why) = session.persist().await {
                        self.writer.hold_back(why).await;
                    }
                }
                Step::Begin(write) | Step::Advance(write)
                    if session.read(|it| it.tenure.may_start_a_fault()) =>
                {
                    self.writer.send(write).await;
                }
                Step::Reverse(write) if session.read(|state| state.tenure.may_reverse()) => {
                    if !self.writer.catch_up().await {
                        self.writer.send(write).await;
                    }
                }
                Step::Begin(_) | Step::Advance(_) | Step::Reverse(_) => {
                    self.writer.hold_back("the drill's lease cannot be renewed".to_owned()).await;
                }
            }
        }
    }

    /// While this process was cut off, a standby may have finished the run and cleaned up. What is read
    /// then would pass for someone else's meddling.
    fn must_hear_the_lease_before(&mut self, step: &Step) -> bool {
        let decides = |event: &Event| match event {
            Event::Checked(check) => check.result == Verdict::Fail,
            event => matches!(event, Event::RoundEnded | Event::RunEnded { .. }),
        };
        let doubtful = matches!(step, Step::Record(events) if events.iter().any(decides))
            && self.session.read(|State { tenure, snapshot, .. }| {
                let sources = self.session.target.sources(snapshot);
                !tenure.may_start_a_fault() && sources.iter().any(|it| !snapshot.has_trouble(it))
            });
        self.doubtful_since = doubtful.then(|| self.doubtful_since.unwrap_or_else(Instant::now));
        self.doubtful_since.is_some_and(|since| since.elapsed() < TO_HEAR_THE_LEASE)
    }

    fn next_step(&self, state: &State) -> Option<Step> {
        let (session, run) = (self.session, state.journal.run());
        if run.ended.is_some() {
            return None;
        }
        if !state.loaded {
            return Some(Step::Wait(None));
        }
        let Some(round) = run.current() else { return Some(self.between_rounds(state)) };
        let situation = Situation {
            drill: &session.launch.drill,
            target: &*session.target,
            run,
            round,
            snapshot: &state.snapshot,
            reading: &state.reading,
            blocked: self.writer.blocked.as_ref(),
            now: session.now(),
        };
        Some(situation.next_step())
    }

    fn between_rounds(&self, state: &State) -> Step {
        let (session, run, snapshot) = (self.session, state.journal.run(), &state.snapshot);
        let (drill, target, now) = (&session.launch.drill, &*session.target, session.now());
        let idle_since =
            |reason| run.idle.as_ref().filter(|idle| idle.value.0 == reason).map(|idle| idle.at);
        let number = match self.next_round(run) {
            Next::End => {
                return Step::Record(vec![Event::RunEnded { check: self.last_check(run) }]);
            }
            Next::Wait { reason, until, .. } if idle_since(reason).is_some() => {
                return Step::Wait(until);
            }
            Next::Wait { reason, message, .. } => {
                return Step::Record(vec![Event::Idle { reason, message }]);
            }
            Next::Start(number) => number,
        };
        let inventory = preflight::inventory_for(drill, snapshot, run.rounds.last());
        let hop = rounds::hop_of(number, target.hops());
        let mut problems = preflight::of_cluster(drill, target, snapshot, &inventory, hop).problems;
        problems.extend(deadline::worst_trouble(snapshot).map(deadline::describe));
        problems.extend(state.journal.trouble().map(str::to_owned));
        if problems.is_empty() {
            return match self.just_verified {
                true => Step::Record(vec![Event::RoundStarted(Box::new(rounds::plan(
                    drill, target, snapshot, run, number,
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
        match deadline::judge(run.limit(since, limit), run, snapshot, now) {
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

    fn next_round(&self, run: &Run) -> Next {
        let launch = &self.session.launch;
        rounds::next(
            &launch.drill,
            self.session.target.hops(),
            run,
            launch.clock.now(),
            launch.clock.wall(),
        )
    }

    /// For what ends a run between its rounds.
    fn last_check(&self, run: &Run) -> Option<Check> {
        let check = |kind, result, message: &str| {
            Check::new(&self.session.launch.drill, kind, result, message)
        };
        let judged = run.rounds.last().is_some_and(|round| round.failed(&CheckKind::StateKept));
        match run.went_backwards.as_ref().filter(|_| !judged) {
            Some(evidence) => {
                Some(check(CheckKind::StateKept, Verdict::Fail, &step::went_backwards(evidence)))
            }
            None => run.aborted.then(|| {
                check(CheckKind::NotAborted, Verdict::Inconclusive, "the drill was aborted")
            }),
        }
    }

    fn wrap_up_round(&self) {
        let launch = &self.session.launch;
        let files = self.session.read(|state| {
            if let Some(repeat) = &launch.drill.repeat {
                state.journal.prune(repeat.keep);
            }
            let more = self.next_round(state.journal.run()) != Next::End;
            more.then(|| output::everything(state.journal.run(), &state.snapshot))
        });
        output::write_or_warn(&*launch.disk, files.unwrap_or_default());
    }
}
