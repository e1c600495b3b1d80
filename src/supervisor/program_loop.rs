//! The only code that starts or stops a leg's program. `drill::programs` says when.

mod records;

use std::sync::Arc;
use std::time::Duration;

use futures::future::join_all;
use jiff::Timestamp;
use tokio::time::{sleep, timeout};

use self::records::RecordEditor;
use super::program::{Invocation, ProgramHost, ProgramLimits, ProgramOutput, UnstartedProgram};
use super::render;
use super::session::{Session, SessionState};
use crate::cluster::ApiError;
use crate::common::time::{format_duration, format_time};
use crate::drill::api_loss::api_patience;
use crate::drill::programs::{Attempt, ProgramInputs, ProgramStep};
use crate::journal::{Direction, Event, ProcessIdentity, ProgramEnd, ProgramOutcome};
use crate::targets::UpgradePrograms;

const SAVE_LOG_EVERY: Duration = Duration::from_secs(5);
const RETRY_DELAY: Duration = Duration::from_millis(250);
/// An undo waits at most this long for the checkpoint and the lease. It may be what brings the API back.
const MAX_UNDO_DELAY: Duration = Duration::from_secs(60);
/// For what a program printed while it was being stopped.
const OUTPUT_WAIT: Duration = Duration::from_millis(500);

struct ProgramLoop<'a> {
    session: &'a Session,
    programs: &'a dyn UpgradePrograms,
    host: Arc<dyn ProgramHost>,
}

fn inputs<'a>(session: &'a Session, state: &'a SessionState) -> Option<ProgramInputs<'a>> {
    let drill = session.drill();
    let run = state.run();
    let status = &state.status;
    Some(ProgramInputs { drill, run, round: run.current_round()?, status, now: session.now() })
}

fn ended_event(attempt: Attempt, end: ProgramEnd) -> Event {
    Event::ProgramEnded { leg: attempt.leg, attempt: attempt.number, end }
}

pub async fn drive_programs(session: Arc<Session>) {
    let Some(programs) = session.drill().upgrade_programs() else { return };
    let host = session.context.world.program_host();
    let program_loop = ProgramLoop { session: &session, programs, host };
    let save_log = async {
        loop {
            sleep(SAVE_LOG_EVERY).await;
            session.program_log.save(&*session.context.disk);
        }
    };
    tokio::join!(biased; program_loop.step_for_ever(), save_log);
}

/// Asks the upgrade's program to end, since this process is leaving. An undo is left to finish.
pub fn terminate_upgrade_program(session: &Session) -> Option<Event> {
    let (attempt, process) = session.read(|state| {
        let (attempt, process) = inputs(session, state)?.unfinished_program()?;
        (attempt.direction == Direction::Upgrade).then(|| (attempt, process.clone()))
    })?;
    session.context.world.program_host().terminate(&process);
    let end = ProgramOutcome::Stopped.with_detail("was sent SIGTERM when the drill was stopped");
    Some(ended_event(attempt, end))
}

/// A leg's program may leave its work to a child, so this waits for the end of the round.
pub async fn stop_leftover_processes(session: &Session) {
    let host = session.context.world.program_host();
    if let Some(programs) = session.drill().upgrade_programs() {
        let round = session.round_number();
        let started = session.read(|state| {
            let entries = state.journal.entries().iter().rev();
            let of_round = entries.take_while(|entry| entry.round == round);
            Vec::from_iter(of_round.filter_map(|entry| match &entry.event {
                Event::ProgramStarted { process, .. } => Some(process.clone()),
                _ => None,
            }))
        });
        join_all(started.iter().map(|process| host.stop(process, programs.stop_grace()))).await;
    }
    host.until_terminated().await;
}

impl ProgramLoop<'_> {
    async fn step_for_ever(&self) {
        let session = self.session;
        loop {
            let changed = session.next_change();
            let step = session.read(|state| inputs(session, state).map(ProgramInputs::next_step));
            match step.unwrap_or(ProgramStep::Wait(None)) {
                ProgramStep::Wait(until) => session.wait_for_change(changed, until).await,
                ProgramStep::Follow(attempt, process) => {
                    let end = self
                        .await_or_stop_program(attempt, &process, self.host.wait_for(&process))
                        .await;
                    session.record([ended_event(attempt, end)]);
                }
                ProgramStep::Start(attempt, earlier) => {
                    for process in &earlier {
                        self.host.stop(process, self.programs.stop_grace()).await;
                    }
                    let end = self.run_attempt(attempt).await;
                    session.record([ended_event(attempt, end)]);
                }
                ProgramStep::Review => {
                    if let Some(keeper) = self.record_keeper() {
                        keeper.review_records().await;
                    }
                }
            }
        }
    }

    fn record_keeper(&self) -> Option<RecordEditor<'_>> {
        Some(RecordEditor { session: self.session, records: self.programs.cluster_records()? })
    }

    async fn until_due(&self, due: impl Fn(ProgramInputs) -> Option<Timestamp>) {
        let session = self.session;
        loop {
            let changed = session.next_change();
            let stop_at = session.read(|state| due(inputs(session, state)?));
            if stop_at.is_some_and(|at| at <= session.now()) {
                return;
            }
            session.wait_for_change(changed, stop_at).await;
        }
    }

    /// Returns once the program has ended, by itself or because it had to be stopped.
    async fn await_or_stop_program(
        &self,
        attempt: Attempt,
        process: &ProcessIdentity,
        running: impl Future<Output = ProgramEnd>,
    ) -> ProgramEnd {
        let mut running = std::pin::pin!(futures::future::maybe_done(running));
        let since = self.session.now();
        let is_hung = tokio::select! {
            biased;
            () = running.as_mut() => false,
            () = self.until_due(|inputs| inputs.program_stop_time(attempt)) => false,
            () = self.until_due(|inputs| inputs.undo_stall_deadline(attempt, since)) => true,
        };
        if let Some(end) = running.as_mut().take_output() {
            return end;
        }
        // Its output is still read, or it could block on a full pipe while it tidies up.
        let stop = self.host.stop(process, self.programs.stop_grace());
        let keep_reading = async {
            running.as_mut().await;
            std::future::pending().await
        };
        tokio::select! {
            biased;
            () = stop => {}
            () = keep_reading => {}
        }
        let _ = timeout(OUTPUT_WAIT, running).await;
        let limit =
            self.session.read(|state| inputs(self.session, state).map(ProgramInputs::undo_timeout));
        ProgramOutcome::Stopped.with_detail(match limit.filter(|_| is_hung) {
            Some(limit) => {
                format!("was stopped, as nothing had moved for {}", format_duration(limit))
            }
            None => "was stopped".to_owned(),
        })
    }

    /// Records the process, and only then lets it run the program.
    async fn run_attempt(&self, attempt: Attempt) -> ProgramEnd {
        let session = self.session;
        let output = ProgramOutput::default();
        let held = self.prepare_attempt(attempt, output.clone()).await;
        let process = held.as_ref().map(|held| held.process.clone()).unwrap_or_default();
        let Attempt { leg, number, .. } = attempt;
        session.record([Event::ProgramStarted { leg, attempt: number, process }]);
        let not_started =
            |why: &str| ProgramOutcome::Stopped.with_detail(format!("was not started: {why}"));
        let UnstartedProgram { process, run } = match held {
            Ok(held) => held,
            Err(why) => return not_started(&why),
        };
        tokio::select! {
            biased;
            () = self.until_due(|inputs| inputs.program_stop_time(attempt)) => return not_started("its time had passed"),
            allowed = self.until_allowed_to_run(attempt) => if let Err(why) = allowed {
                return not_started(why);
            },
        }
        let mut end = self.await_or_stop_program(attempt, &process, run).await;
        let last_lines = output.last_lines();
        if end.outcome == ProgramOutcome::Failed && !last_lines.is_empty() {
            end.detail = format!("{}: {last_lines}", end.detail);
        }
        end
    }

    async fn prepare_attempt(
        &self,
        attempt: Attempt,
        output: ProgramOutput,
    ) -> Result<UnstartedProgram, String> {
        let Session { context, program_log, .. } = self.session;
        let Attempt { direction, number, .. } = attempt;
        let rendered = match self.session.read(|state| state.snapshot.rendered.clone()) {
            _ if direction != Direction::Upgrade => None,
            // A process that has resumed the round has not rendered its upgrade.
            None => render::render_upgrade(context, self.session.round_number()).await,
            known => known,
        };
        let rendered = rendered.transpose()?.unwrap_or_default();
        let found = self.session.read(|state| {
            let round = state.run().current_round()?;
            let arguments =
                self.programs.leg_command_line(direction, &context.drill, &round.plan)?;
            Some((round.plan.number, [arguments, self.programs.undo_retry_flags(round)].concat()))
        });
        let (round, mut arguments) = found.ok_or("the drill has no such program")?;
        arguments.extend_from_slice(&rendered.flags);
        let name = self.programs.display_name(direction);
        let time = format_time(context.clock.now());
        let heading = format!("{time}, round {round}: {name}, attempt {number}");
        program_log.begin_section(heading, output.clone());
        let grace = self.programs.stop_grace();
        let limits = ProgramLimits { time: None, grace, may_be_followed: true };
        let invocation = context.invocation(&arguments, round);
        self.host.prepare(Invocation { direction: Some(direction), output, limits, ..invocation })
    }

    /// An upgrade needs its record on the disk and in the checkpoint, so that nobody starts it again.
    async fn until_allowed_to_run(&self, attempt: Attempt) -> Result<(), &'static str> {
        let session = self.session;
        if attempt.direction == Direction::Upgrade {
            let recorded = async {
                let is_stopping = || session.context.stop.token.is_cancelled();
                while session.persist().await.is_err() || !session.holds_lease() || is_stopping() {
                    sleep(RETRY_DELAY).await;
                }
            };
            let limit = session.context.drill.upgrade.accept_timeout;
            return timeout(limit, recorded).await.map_err(|_| "it could not be recorded first");
        }
        let recorded = async {
            // A server that answers and refuses is no reason to wait.
            let may_pass = |error: ApiError| error.is_transient() || error.is_conflict();
            while session.write_checkpoint().await.is_err_and(may_pass)
                || !session.read(|state| state.lease.allows_rollback())
            {
                sleep(RETRY_DELAY).await;
            }
        };
        let delay = MAX_UNDO_DELAY.min(api_patience(session.drill(), None) / 3);
        let _ = timeout(delay, recorded).await;
        let Some(keeper) = self.record_keeper().filter(|_| attempt.number > 1) else {
            return Ok(());
        };
        match keeper.before_retry().await {
            Err(error) if error.is_transient() => return Err("the API is away"),
            // The undo is still better than none, and the review names what it leaves.
            Err(error) => {
                let message = format!("cannot prepare the undo's next try: {error}");
                session.record([Event::Notice { message }]);
            }
            Ok(()) => {}
        }
        Ok(())
    }
}
