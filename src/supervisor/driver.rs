//! Asks `drill::step` for the next step, and carries it out, until the run has ended or a `reset` is due.

use std::time::Duration;

use tokio::sync::futures::Notified;
use tokio::time::{Instant, sleep};

use super::checks::CheckObservers;
use super::request_writer::RequestWriter;
use super::session::{Session, SessionState};
use super::{RunContext, cleanup, hold, output, program_loop, render};
use crate::cluster::snapshot::SourcePurpose;
use crate::drill::rounds::{self, NextRound};
use crate::drill::step::{BetweenRoundsInputs, Step, StepInputs};
use crate::health;
use crate::journal::{Event, Verdict};

/// A lease that cannot be renewed delays a verdict by no more than this.
const MAX_WAIT_FOR_LEASE: Duration = Duration::from_secs(60);

#[derive(Default)]
pub struct DrillDriver {
    writer: RequestWriter,
    /// Whether the last step read every source.
    just_verified: bool,
    /// Since when a verdict has been waiting for the lease.
    waiting_for_lease: Option<Instant>,
    /// The last round that was cleaned up after.
    cleared_round: u64,
}

impl DrillDriver {
    pub async fn step_until_done(mut self, session: &Session, checks: &CheckObservers) {
        let mut has_node_leases = false;
        loop {
            let changed = session.next_change();
            let Some(step) = session.read(|state| self.next_step(session, state)) else { return };

            if std::mem::replace(&mut has_node_leases, step == Step::Verify) {
                // They are not watched, so they would soon look as if they were not renewed.
                session.update_quietly(|state| {
                    state.snapshot.retain(|source| source.purpose != SourcePurpose::NodeLease)
                });
            }
            let writes = matches!(
                step,
                Step::Begin(_) | Step::BeginInJournal(_) | Step::Advance(_) | Step::Reverse(_)
            );
            if !writes && step != Step::Verify {
                self.writer.blocked = None;
            }
            self.just_verified = false;
            if self.must_wait_for_lease(session, &step) {
                sleep(Duration::from_millis(250)).await;
                continue;
            }
            if step == Step::Reset {
                return;
            }
            self.execute_step(session, checks, step, changed).await;
        }
    }

    /// Returns `None` once the run has ended.
    fn next_step(&self, session: &Session, state: &SessionState) -> Option<Step> {
        let RunContext { drill, clock, .. } = &session.context;
        let run = state.run();
        let snapshot = &state.snapshot;
        let now = clock.now();
        Some(match run.current_round() {
            _ if run.ended.is_some() => return None,
            _ if !state.loaded => Step::Wait(None),
            Some(round) => {
                let status = &state.status;
                let blocked = self.writer.blocked.as_ref();
                StepInputs { drill, run, round, snapshot, status, blocked, now }.next_step()
            }
            None => BetweenRoundsInputs {
                drill,
                run,
                snapshot,
                just_verified: self.just_verified,
                journal_error: state.journal.write_error(),
                now,
                wall: clock.wall_time(),
            }
            .next_step(),
        })
    }

    async fn execute_step(
        &mut self,
        session: &Session,
        checks: &CheckObservers,
        step: Step,
        changed: Notified<'_>,
    ) {
        match step {
            Step::Record(events) => {
                let round_ends = events.contains(&Event::RoundEnded);
                let was_hidden = session.read(|state| state.run().precedes_chosen_round());
                session.record(events);
                session.update_quietly(|SessionState { journal, .. }| {
                    let run = journal.run();
                    if was_hidden && !run.precedes_chosen_round() && run.ended.is_none() {
                        journal.forget_earlier_rounds();
                    }
                });
                if round_ends {
                    // A round's reports link to its evidence.
                    session.wait_until(|state| state.evidence.is_none()).await;
                    program_loop::stop_leftover_processes(session).await;
                    prune_and_write_reports(session);
                }
            }
            Step::Wait(until) => {
                self.clean_up_between_rounds(session).await;
                session.wait_for_change(changed, until).await;
            }
            Step::Verify => {
                let leases = session.read(|state| health::sources::node_leases(&state.snapshot));
                self.just_verified = session.relist_all_sources(leases).await;
            }
            Step::BeginChecks => checks.record_baselines(session).await,
            Step::EndChecks => tokio::select! {
                biased;
                () = self.until_rollback_is_due(session) => {}
                () = checks.observe_at_stop(session) => {}
            },
            Step::UseNewVersion(action) => {
                let is_over =
                    |state: &SessionState| self.next_step(session, state) != Some(step.clone());
                tokio::select! {
                    biased;
                    () = session.wait_until(is_over) => {}
                    () = hold::carry_out(session, action) => {}
                }
            }
            Step::Reset => {}
            Step::Render => render::render_next_round(session).await,
            Step::Begin(_) | Step::BeginInJournal(_)
                if !session.read(SessionState::is_persisted) =>
            {
                if let Err(why) = session.persist().await {
                    self.writer.note_blocked_and_pause(session, why).await;
                }
            }
            Step::BeginInJournal(event) if session.holds_lease() => session.record([event]),
            Step::Begin(write) | Step::Advance(write) if session.holds_lease() => {
                self.writer.send(session, write).await
            }
            Step::Reverse(write) if session.read(|state| state.lease.allows_rollback()) => {
                if !self.writer.reread_target_if_stale(session).await {
                    self.writer.send(session, write).await;
                }
            }
            Step::Begin(_) | Step::BeginInJournal(_) | Step::Advance(_) | Step::Reverse(_) => {
                let why = "the drill's lease cannot be renewed".to_owned();
                self.writer.note_blocked_and_pause(session, why).await;
            }
        }
    }

    /// A soak may wait for days, and someone may upgrade the cluster meanwhile. After a failure, the next
    /// change brings another try.
    async fn clean_up_between_rounds(&mut self, session: &Session) {
        let drill = session.drill();
        let round = session.round_number();
        let is_due = (drill.upgrades_platform()
            || drill.checks.iter().any(|check| check.kind.namespace.is_some()))
            && round > self.cleared_round
            && session.read(|state| state.loaded && state.run().current_round().is_none());
        // A successor that found the round unfinished would see this as interference.
        if is_due
            && session.persist().await.is_ok()
            && session.holds_lease()
            && cleanup::clean_up_after_round(&session.api, drill).await.is_ok()
        {
            self.cleared_round = round;
        }
    }

    /// Observing may take minutes. It is done again after the rollback.
    async fn until_rollback_is_due(&self, session: &Session) {
        let is_due = |step: Step| step.records_rollback_due();
        session.wait_until(|state| self.next_step(session, state).is_some_and(is_due)).await
    }

    /// While this process was cut off, a standby may have finished the run and cleaned up. What is read
    /// then would look like interference by someone else.
    fn must_wait_for_lease(&mut self, session: &Session, step: &Step) -> bool {
        let decides = |event: &Event| match event {
            Event::Checked(check) => check.result == Verdict::Fail,
            event => matches!(event, Event::RoundEnded | Event::RunEnded { .. }),
        };
        let uncertain = (*step == Step::Reset
            || matches!(step, Step::Record(events) if events.iter().any(decides)))
            && session.read(|SessionState { lease, snapshot, .. }| {
                let readable = |source| !snapshot.has_read_error(source);
                !lease.is_certain() && session.drill().target_sources(snapshot).iter().any(readable)
            });
        let since = self.waiting_for_lease.unwrap_or_else(Instant::now);
        self.waiting_for_lease = uncertain.then_some(since);
        uncertain && since.elapsed() < MAX_WAIT_FOR_LEASE
    }
}

/// Runs after each round. The reports of the last round are left to the shutdown.
fn prune_and_write_reports(session: &Session) {
    let RunContext { drill, clock, disk, .. } = &session.context;
    let files = session.update_quietly(|SessionState { journal, snapshot, .. }| {
        if let Some(repeat) = &drill.repeat {
            journal.prune_old_rounds(repeat.keep);
        }
        let next = rounds::next_round(drill, journal.run(), clock.now(), clock.wall_time());
        (next != NextRound::End && !journal.run().precedes_chosen_round())
            .then(|| output::reports_and_snapshot(journal.run(), snapshot))
    });
    output::write_or_warn(&**disk, files.unwrap_or_default());
}
