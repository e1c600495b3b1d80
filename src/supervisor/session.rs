//! What the tasks of a running drill share. Every change goes through here, so the journal never lags
//! behind the snapshot.

use std::sync::{Mutex, MutexGuard, PoisonError};

use tokio::sync::{Notify, futures::Notified};
use tokio_util::sync::CancellationToken;

use super::{Launch, announce::Outbox, keeper::Tenure};
use crate::{
    cluster::Api,
    drill::{
        observe,
        snapshot::Snapshot,
        state::{Entry, Event, Run},
        target::{Reading, Target},
        time::between,
    },
    journal::Journal,
    report,
};

const REPEAT_AFTER: std::time::Duration = std::time::Duration::from_secs(60);

pub struct State {
    pub journal: Journal,
    pub snapshot: Snapshot,
    /// Whether the target's sources have been read. Until then the snapshot means nothing.
    pub loaded: bool,
    /// Of the snapshot, for the current round.
    pub reading: Reading,
    pub tenure: Tenure,
    pub outbox: Outbox,
}

impl State {
    /// The run has not ended, and this process has not left it.
    pub fn is_running(&self) -> bool {
        let run = self.journal.run();
        let left = run.interrupted.is_some() || run.superseded.is_some() || run.gave_up.is_some();
        run.ended.is_none() && !left
    }
}

pub struct Session {
    pub launch: Launch,
    pub api: Api,
    pub target: Box<dyn Target>,
    pub openshift: bool,
    pub holder: String,
    /// The checkpoint's resource version, locked for as long as it is being written.
    pub checkpoint: tokio::sync::Mutex<String>,
    /// Cancelled when someone else turns out to hold the lease.
    pub superseded: CancellationToken,
    pub state: Mutex<State>,
    pub changes: Notify,
}

pub fn log(entry: &Entry, run: &Run) {
    if !tracing::enabled!(tracing::Level::ERROR) {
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

impl Session {
    pub fn now(&self) -> jiff::Timestamp {
        self.launch.clock.now()
    }

    /// Take this before reading the state, and await it after.
    pub fn changed(&self) -> Notified<'_> {
        self.changes.notified()
    }

    /// For other threads, which only look.
    pub fn lock(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// For what is nobody else's concern: it wakes no task.
    pub fn read<T>(&self, look: impl FnOnce(&mut State) -> T) -> T {
        let mut state = self.lock();
        // The clock moves and the journal says so in one step, so nothing is ever decided in between.
        if let Some(since) = self.launch.clock.take_jump() {
            state.snapshot.skip(between(since, self.now()));
            self.note_gap(&mut state, since, true);
            self.observe(&mut state);
            self.changes.notify_waiters();
        }
        state.snapshot.now = self.now();
        look(&mut state)
    }

    /// Changes the state, journals what follows from that, and wakes the tasks.
    pub fn update<T>(&self, change: impl FnOnce(&mut State) -> T) -> T {
        let result = self.read(|state| {
            let result = change(state);
            self.observe(state);
            result
        });
        self.changes.notify_waiters();
        result
    }

    pub fn record(&self, events: impl IntoIterator<Item = Event>) {
        self.update(|state| self.append(state, events));
    }

    pub(super) fn append(&self, state: &mut State, events: impl IntoIterator<Item = Event>) {
        for event in events {
            if let Event::WentBackwards { .. } = event {
                // All that was read may be from a future that no longer is, and the checkpoint too.
                (state.loaded, state.tenure.saved) = (false, 0);
            }
            let was_writing = state.journal.trouble().is_none();
            let entry = state.journal.append(self.now(), event);
            log(&entry, state.journal.run());
            state.outbox.post(&self.launch.drill, state.journal.run(), &entry);
            if was_writing {
                self.mention_disk(state);
            }
        }
    }

    pub fn mention_disk(&self, state: &mut State) {
        if let Some(trouble) = state.journal.trouble() {
            let message = format!(
                "{trouble}; no new fault starts until that works, but a rollback still goes out"
            );
            // A disk that hangs seems to take each new try, until that hangs too.
            let last = state.journal.run().notices.last();
            if !last
                .is_some_and(|it| it.value == message && between(it.at, self.now()) < REPEAT_AFTER)
            {
                self.append(state, [Event::Notice { message }]);
            }
        }
    }

    fn observe(&self, state: &mut State) {
        if !state.loaded || !state.is_running() {
            return;
        }
        if let Some(evidence) = state.snapshot.regressed.take() {
            return self.append(state, [Event::WentBackwards { evidence }]);
        }
        while let Some(request) =
            observe::request(&*self.target, state.journal.run(), &state.snapshot, self.now())
        {
            self.append(state, [request]);
        }
        let mut events = observe::run_changes(state.journal.run(), &state.snapshot, self.now());
        events.extend(self.server_clock_change(state));
        let round = state.journal.run().current();
        events.extend(
            round.into_iter().flat_map(|it| observe::inventory_changes(it, &state.snapshot)),
        );
        self.append(state, events);
        let run = state.journal.run();
        if let Some(round) = run.current() {
            state.reading = self.target.read(&state.snapshot, round);
            let events = observe::round_changes(
                &self.launch.drill,
                run,
                round,
                &state.snapshot,
                &state.reading,
            );
            self.append(state, events);
        }
        state.snapshot.missed.clear();
    }
}
