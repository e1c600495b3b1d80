//! How an actor sleeps between its passes.

use std::sync::Arc;

use tokio::sync::Notify;
use tokio::time::{Instant, timeout_at};

/// Wakes a subscriber. A change that comes while the subscriber is busy is not lost.
pub struct ChangeSignal(pub(super) Arc<Notify>);

impl ChangeSignal {
    pub async fn wait(&self, wakeup: Option<Instant>) {
        match wakeup {
            Some(wakeup) => timeout_at(wakeup, self.0.notified()).await.unwrap_or_default(),
            None => self.0.notified().await,
        }
    }
}

/// Wakes an actor for its next pass: on a change, or when its earliest timer is due.
pub struct Wakeup {
    changes: ChangeSignal,
    timer: Option<Instant>,
}

impl Wakeup {
    pub fn new(changes: ChangeSignal) -> Self {
        Self { changes, timer: None }
    }

    /// Whether `moment` has come. If not, the next `wait` ends by then.
    pub fn passed(&mut self, moment: Instant) -> bool {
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
        self.changes.wait(self.timer.take()).await;
    }
}
