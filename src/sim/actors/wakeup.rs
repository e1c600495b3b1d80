//! How an actor sleeps between its passes.

use std::sync::Arc;

use tokio::sync::Notify;
use tokio::time::{Instant, timeout_at};

/// Wakes an actor for its next pass: on a change, or when its earliest timer is due. A change that
/// comes while the actor is busy is not lost.
pub struct Wakeup {
    changes: Arc<Notify>,
    timer: Option<Instant>,
}

impl Wakeup {
    pub fn new(changes: Arc<Notify>) -> Self {
        Self { changes, timer: None }
    }

    /// Whether `moment` has come. If not, the next `wait` ends by then.
    pub fn is_due(&mut self, moment: Instant) -> bool {
        let passed = moment <= Instant::now();
        if !passed {
            self.timer = Some(self.timer.map_or(moment, |timer| timer.min(moment)));
        }
        passed
    }

    pub fn take_timer(&mut self) -> Option<Instant> {
        self.timer.take()
    }

    pub async fn wait(&mut self) {
        match self.timer.take() {
            Some(due) => timeout_at(due, self.changes.notified()).await.unwrap_or_default(),
            None => self.changes.notified().await,
        }
    }
}
