//! Notices the time in which this process lived and saw nothing, and compares its clock with the server's.

use std::{sync::Arc, time::Duration};

use jiff::Timestamp;
use tokio::time::{Instant, sleep};

use super::session::{Session, State};
use crate::drill::state::{CLOCKS_AGREE, Event, Phase};

const PULSE: Duration = Duration::from_secs(2);
/// After a shorter stall the watches resume where they were, and the probes account for it themselves.
const SUSPENSION: Duration = Duration::from_secs(5);

impl Session {
    /// A process that was suspended, or whose machine slept, knows as little of its lease and its
    /// connections as one that was dead.
    pub(super) fn note_gap(&self, state: &mut State, since: Timestamp, clock_jump: bool) {
        state.tenure.trusted_until = Instant::now();
        self.api.drop_pool();
        self.api.forget_server_time();
        if state.is_running() {
            self.append(state, [Event::Unobserved { since, clock_jump }]);
        }
    }

    pub(super) fn server_clock_change(&self, state: &State) -> Option<Event> {
        let known = state.journal.run().current()?.server_ahead(Timestamp::MAX);
        let ahead = self.api.server_time()?.duration_since(self.now());
        (ahead.saturating_sub(known).unsigned_abs() > CLOCKS_AGREE)
            .then(|| Event::ServerClock { ahead_seconds: ahead.as_secs() })
    }
}

pub async fn pulse(session: Arc<Session>) {
    loop {
        let (before, since) = (Instant::now(), session.read(|_| session.now()));
        sleep(PULSE).await;
        if before.elapsed() > PULSE + SUSPENSION {
            session.update(|state| {
                let since = state.journal.run().gaps.last().map_or(since, |gap| gap.to.max(since));
                session.note_gap(state, since, false)
            });
        }
        // Health can change with time alone, as when a pod is not ready in time.
        let settling = |state: &State| state.journal.run().phase() == Phase::Settling;
        if session.read(|state| settling(state) || session.server_clock_change(state).is_some()) {
            session.update(|_| ());
        }
    }
}
