//! Judging what is tracked takes a look at every object. So where there are many, their changes are
//! judged in batches, and the cost of a leg grows no faster than they do.

use std::sync::Arc;
use std::time::Duration;

use tokio::time::sleep;

use super::session::{Session, SessionState};
use crate::cluster::snapshot::{Source, SourcePurpose};
use crate::journal::{Direction, Progress};

/// A leg in which each object changes once has about this many batches.
const BATCHES: usize = 100;
/// For each object, how much later the last changes of a batch may be judged.
const DELAY_PER_OBJECT: Duration = Duration::from_micros(50);

/// How many more objects have to be updated for the rollback to fall due.
fn updates_to_go(Progress { updated, total }: Progress, percent: u8) -> usize {
    let needed = (u64::from(total) * u64::from(percent)).div_ceil(100);
    usize::try_from(needed.saturating_sub(updated.into())).unwrap_or(usize::MAX)
}

impl SessionState {
    /// Whether this change can wait. None can that may bring the rollback on, or break a settle period.
    pub fn add_to_batch(&mut self, source: &Source) -> bool {
        let Some(round) = self.run().current_round() else { return false };
        let Some(leg) = round.last_request_leg().filter(|leg| leg.reached().is_none()) else {
            return false;
        };
        if !matches!(source.purpose, SourcePurpose::Tracked(_)) {
            return false;
        }
        let objects = self.snapshot.object_count(source);
        let point = round.planned_percent().filter(|_| leg.request.direction == Direction::Upgrade);
        let to_go = self
            .status
            .progress
            .zip(point)
            .map(|(progress, percent)| updates_to_go(progress, percent));
        let size = (objects / BATCHES)
            .min(to_go.filter(|_| leg.rollback_due.is_none()).unwrap_or(usize::MAX));
        self.unjudged_changes += 1;
        self.batch_delay =
            DELAY_PER_OBJECT.saturating_mul(u32::try_from(objects).unwrap_or(u32::MAX));
        self.unjudged_changes < size
    }
}

/// Judges a batch that no further change has filled.
pub async fn judge_late_batches(session: Arc<Session>) {
    loop {
        session.batch_begun.notified().await;
        sleep(session.read(|state| state.batch_delay)).await;
        if session.read(|state| state.unjudged_changes > 0) {
            session.update(|_| ());
        }
    }
}
