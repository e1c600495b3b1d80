//! Notices the time in which this process lived and saw nothing, and compares its clock with the server's.

use std::sync::Arc;
use std::time::Duration;

use tokio::time::{Instant, sleep};

use super::session::{Session, SessionState};
use crate::journal::Phase;

const TICK: Duration = Duration::from_secs(2);
/// After a shorter stall the watches resume where they were, and the probes account for it themselves.
const MIN_SUSPENSION: Duration = Duration::from_secs(5);

pub async fn detect_stalls_and_skew(session: Arc<Session>) {
    loop {
        let before = Instant::now();
        let since = session.read(|_| session.now());
        sleep(TICK).await;
        if before.elapsed() > TICK + MIN_SUSPENSION {
            session.update(|state| {
                let since = state.run().gaps.last().map_or(since, |gap| gap.to.max(since));
                session.record_gap(state, since, false)
            });
        }
        // Health can change with time alone, as when a pod is not ready in time.
        let settling = |state: &SessionState| state.run().phase() == Phase::Settling;
        if session.read(|state| settling(state) || session.clock_skew_event(state).is_some()) {
            session.update(|_| ());
        }
    }
}
