//! What the tasks of a running drill share. Every change goes through here, so the journal never lags
//! behind the snapshot.

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio::sync::futures::Notified;
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use super::RunContext;
use super::evidence::FailureCapture;
use super::held_lease::HeldLease;
use super::notifier::Notifier;
use super::program_log::ProgramLog;
use super::view::{LiveRun, ViewState};
use crate::cluster::Api;
use crate::cluster::snapshot::Snapshot;
use crate::common::time::between;
use crate::drill::{Drill, observe};
use crate::faults::{ConfiguredFault, FaultScheduler};
use crate::journal::storage::Journal;
use crate::journal::{CLOCKS_AGREE, CheckResult, Event, FaultRecord, JournalEntry, Run, Verdict};
use crate::platforms::PlatformApi;
use crate::report;
use crate::targets::TargetStatus;

/// Bounds the folder of a soak that goes on after failures.
const MAX_ROUNDS_WITH_EVIDENCE: u64 = 10;
const REPEAT_NOTICE_AFTER: Duration = Duration::from_secs(60);

/// What admission hands to the process that has won the lease.
pub struct AdmittedRun {
    pub entries: Vec<JournalEntry>,
    /// How many of the last entries this process added.
    pub added: usize,
    pub lease: HeldLease,
    pub checkpoint_version: String,
    pub platform: Option<&'static dyn PlatformApi>,
}

pub struct SessionState {
    pub journal: Journal,
    pub snapshot: Snapshot,
    /// Whether the target's sources have been read. Until then the snapshot means nothing.
    pub loaded: bool,
    /// Of the snapshot, for the current round.
    pub status: TargetStatus,
    /// How many changes the snapshot has that `status` does not, and for how long they may wait.
    pub unjudged_changes: usize,
    pub batch_delay: Duration,
    pub lease: HeldLease,
    /// The essential entries up to this one are in the checkpoint.
    pub checkpoint_seq: u64,
    /// The essential entries up to this one would survive a power cut.
    pub synced_seq: u64,
    pub notifier: Notifier,
    /// Of a failure whose evidence has not been written yet.
    pub evidence: Option<FailureCapture>,
    /// When a check's record was last sent to be created, and no answer came.
    pub unanswered_create: Option<Instant>,
}

impl SessionState {
    pub fn run(&self) -> &Run {
        self.journal.run()
    }

    pub fn fault_in_flight(&self) -> Option<&FaultRecord> {
        self.run().current_round()?.fault_in_flight()
    }

    /// At a round's first failure, keeps what the watches hold, and adds its most telling line.
    fn capture_evidence(&mut self, check: &mut CheckResult) {
        let run = self.journal.run();
        let Some(round) = run.current_round().filter(|_| check.result == Verdict::Fail) else {
            return;
        };
        if round.checks.iter().any(|earlier| earlier.result == Verdict::Fail) {
            return;
        }
        let capture = FailureCapture::take(round, &self.snapshot, &self.status, &check.message);
        if let Some(line) = capture.crash_message_line() {
            for text in check.headline.iter_mut().chain([&mut check.message]) {
                *text = format!("{text}; {line}");
            }
        }
        let failed_rounds = run.totals().rounds.get(&Verdict::Fail).copied().unwrap_or(0);
        self.evidence = (failed_rounds < MAX_ROUNDS_WITH_EVIDENCE && !run.precedes_chosen_round())
            .then_some(capture);
    }

    pub fn is_checkpointed(&self) -> bool {
        self.checkpoint_seq >= self.journal.last_seq_needed_for_resume()
    }

    pub fn is_persisted(&self) -> bool {
        self.checkpoint_seq.min(self.synced_seq) >= self.journal.last_seq_needed_for_resume()
            && self.journal.write_error().is_none()
    }

    /// The run has not ended, and this process has not left it.
    pub fn is_running(&self) -> bool {
        let run = self.journal.run();
        let left = run.interrupted.is_some() || run.superseded.is_some() || run.gave_up.is_some();
        run.ended.is_none() && !left
    }
}

pub struct Session {
    pub context: RunContext,
    pub api: Api,
    pub platform: Option<&'static dyn PlatformApi>,
    /// Our identity in the lease.
    pub holder: String,
    /// The checkpoint's resource version, locked for as long as it is being written.
    pub checkpoint_version: tokio::sync::Mutex<String>,
    /// Cancelled when someone else turns out to hold the lease.
    pub superseded: CancellationToken,
    state: Mutex<SessionState>,
    pub changes: Notify,
    pub batch_begun: Notify,
    pub program_log: ProgramLog,
}

fn log_entry(entry: &JournalEntry, run: &Run) {
    if !tracing::enabled!(tracing::Level::ERROR) || run.precedes_chosen_round() {
        return;
    }
    let (level, line) = report::log_line(entry, run);
    match level {
        tracing::Level::ERROR => tracing::error!("{line}"),
        tracing::Level::WARN => tracing::warn!("{line}"),
        tracing::Level::INFO => tracing::info!("{line}"),
        _ => tracing::debug!("{line}"),
    }
}

impl LiveRun for Session {
    fn lend_run(&self, look: Box<dyn FnOnce(&Run) + '_>) {
        look(self.state.lock().run());
    }
}

impl Session {
    pub fn open(
        context: RunContext,
        api: Api,
        admitted: AdmittedRun,
        notifier: Notifier,
    ) -> Arc<Self> {
        let AdmittedRun { entries, added, lease, checkpoint_version, platform } = admitted;
        let journal = Journal::open(context.disk.clone(), entries);
        let earlier = journal.entries().len().saturating_sub(added);
        journal.entries().iter().skip(earlier).for_each(|entry| log_entry(entry, journal.run()));
        let session = Arc::new(Self {
            context,
            api,
            platform,
            holder: lease.object.spec.holder_identity.clone(),
            checkpoint_version: checkpoint_version.into(),
            superseded: <_>::default(),
            state: Mutex::new(SessionState {
                checkpoint_seq: journal.last_seq_needed_for_resume(),
                synced_seq: 0,
                journal,
                snapshot: <_>::default(),
                loaded: false,
                status: <_>::default(),
                unjudged_changes: 0,
                batch_delay: Duration::ZERO,
                lease,
                notifier,
                evidence: None,
                unanswered_create: None,
            }),
            changes: <_>::default(),
            batch_begun: <_>::default(),
            program_log: <_>::default(),
        });
        session.update_quietly(|state| session.report_journal_error(state));
        session.context.view.set_state(ViewState::Running(Arc::downgrade(&session) as _));
        session
    }

    pub fn drill(&self) -> &Drill {
        &self.context.drill
    }

    /// `None` between rounds.
    pub fn fault_schedule<'a>(
        &'a self,
        fault: &'a ConfiguredFault,
        state: &'a SessionState,
    ) -> Option<FaultScheduler<'a>> {
        let RunContext { drill, clock, .. } = &self.context;
        let run = state.run();
        let all_faults = &drill.faults;
        let windows = drill.repeat_windows();
        let round = run.current_round()?;
        let target = drill.target.as_deref();
        let now = clock.now();
        let wall = clock.wall_time();
        Some(FaultScheduler { fault, all_faults, target, windows, run, round, now, wall })
    }

    /// A process that was suspended, or whose machine slept, knows as little of its lease and its
    /// connections as one that was dead.
    pub fn record_gap(&self, state: &mut SessionState, since: Timestamp, clock_jump: bool) {
        state.lease.trusted_until = Instant::now();
        self.api.drop_pool();
        self.api.forget_server_time();
        if state.is_running() {
            self.append(state, [Event::Unobserved { since, clock_jump }]);
        }
    }

    pub fn clock_skew_event(&self, state: &SessionState) -> Option<Event> {
        let known = state.run().current_round()?.server_clock_lead(Timestamp::MAX);
        let ahead = self.api.server_time()?.duration_since(self.now());
        (ahead.saturating_sub(known).unsigned_abs() > CLOCKS_AGREE)
            .then(|| Event::ServerClock { ahead_seconds: ahead.as_secs() })
    }

    /// Whether no other process can have taken the lease.
    pub fn holds_lease(&self) -> bool {
        self.read(|state| state.lease.is_certain())
    }

    pub fn now(&self) -> Timestamp {
        self.context.clock.now()
    }

    pub fn round_number(&self) -> u64 {
        self.read(|state| state.run().rounds.last().map_or(0, |round| round.plan.number))
    }

    /// Take this before reading the state, and await it after.
    pub fn next_change(&self) -> Notified<'_> {
        self.changes.notified()
    }

    /// Waits for a change that was taken with `next_change`, or for the time to come.
    pub async fn wait_for_change(&self, changed: Notified<'_>, until: Option<Timestamp>) {
        tokio::select! {
            biased;
            () = changed => {}
            () = self.context.clock.sleep_until(until) => {}
        }
    }

    /// Looks at the state now and after each change, until `look` finds something.
    pub async fn wait_for<T>(&self, mut look: impl FnMut(&SessionState) -> Option<T>) -> T {
        loop {
            let changed = self.next_change();
            if let Some(found) = self.read(&mut look) {
                return found;
            }
            changed.await;
        }
    }

    pub async fn wait_until(&self, holds: impl Fn(&SessionState) -> bool) {
        self.wait_for(move |state| holds(state).then_some(())).await
    }

    pub fn read<T>(&self, look: impl FnOnce(&SessionState) -> T) -> T {
        self.update_quietly(|state| look(state))
    }

    /// For a change that no task waits for, and from which nothing follows for the journal.
    pub fn update_quietly<T>(&self, change: impl FnOnce(&mut SessionState) -> T) -> T {
        let mut state = self.state.lock();
        // The clock moves and the journal says so in one step, so nothing is ever decided in between.
        if let Some(since) = self.context.clock.apply_wall_clock_jump() {
            state.snapshot.discount_clock_jump(between(since, self.now()));
            self.record_gap(&mut state, since, true);
            self.record_observations(&mut state);
            self.changes.notify_waiters();
        }
        state.snapshot.now = self.now();
        change(&mut state)
    }

    /// Changes the state, journals what follows from that, and wakes the tasks.
    pub fn update<T>(&self, change: impl FnOnce(&mut SessionState) -> T) -> T {
        let result = self.update_quietly(|state| {
            let result = change(state);
            self.record_observations(state);
            result
        });
        self.changes.notify_waiters();
        result
    }

    pub fn record(&self, events: impl IntoIterator<Item = Event>) {
        self.update(|state| self.append(state, events));
    }

    pub(super) fn append(&self, state: &mut SessionState, events: impl IntoIterator<Item = Event>) {
        for mut event in events {
            if let Event::Checked(check) = &mut event {
                state.capture_evidence(check);
            }
            if let Event::WentBackwards { .. } = event {
                // After a restore, the snapshot and the checkpoint may hold lost writes. Renew both.
                state.loaded = false;
                state.checkpoint_seq = 0;
            }
            let was_writing = state.journal.write_error().is_none();
            let entry = state.journal.append(self.now(), event);
            log_entry(&entry, state.run());
            state.notifier.notify(&self.context.drill, state.run(), &entry);
            if was_writing {
                self.report_journal_error(state);
            }
        }
    }

    pub fn report_journal_error(&self, state: &mut SessionState) {
        let Some(error) = state.journal.write_error() else { return };
        let effect = "no new fault starts until that works, but a rollback still goes out";
        let message = format!("{error}; {effect}");
        // A hung disk seems to accept each retry before it hangs again, so the error keeps recurring.
        let last = state.run().notices.last().filter(|notice| notice.value == message);
        if last.is_none_or(|notice| between(notice.at, self.now()) >= REPEAT_NOTICE_AFTER) {
            self.append(state, [Event::Notice { message }]);
        }
    }

    fn record_observations(&self, state: &mut SessionState) {
        state.unjudged_changes = 0;
        if !state.loaded || !state.is_running() {
            return;
        }
        if let Some(evidence) = state.snapshot.regressed.take() {
            return self.append(state, [Event::WentBackwards { evidence }]);
        }
        let drill = self.drill();
        while let Some(event) =
            observe::unrecorded_request_event(drill, state.run(), &state.snapshot, self.now())
        {
            self.append(state, [event]);
        }
        let mut events = observe::control_and_read_events(state.run(), &state.snapshot, self.now());
        events.extend(self.clock_skew_event(state));
        events.extend(observe::inventory_update_event(state.run(), &state.snapshot));
        state.snapshot.changed_nodes = <_>::default();
        if let Some(round) = state.run().current_round() {
            events.extend(observe::recovery_and_ready_pod_events(round, &state.snapshot));
        }
        self.append(state, events);
        let snapshot = &state.snapshot;
        let run = state.journal.run();
        if let Some(round) = run.current_round() {
            let status = drill.target.as_ref().map(|target| target.status(drill, snapshot, round));
            let status = status.unwrap_or_default();
            let events =
                observe::round_change_events(drill, run, round, snapshot, &status, &state.status);
            state.status = status;
            self.append(state, events);
        }
        state.snapshot.missed.clear();
    }
}
