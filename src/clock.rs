//! The one clock. It follows tokio's, so it can be paused, and is not set back with the system's.

use jiff::Timestamp;
use tokio::time::Instant;

use crate::drill::time::{after, between};

#[derive(Debug, Clone, Copy)]
pub struct Clock {
    start: Timestamp,
    started: Instant,
    /// Tokio's clock stands still while the machine sleeps, and the cluster does not.
    catches_up: bool,
}

impl Clock {
    pub fn starting_at(start: Timestamp) -> Self {
        Self { start, started: Instant::now(), catches_up: false }
    }

    pub fn real() -> Self {
        Self { catches_up: true, ..Self::starting_at(Timestamp::now()) }
    }

    /// In whole milliseconds.
    pub fn now(&self) -> Timestamp {
        let steady = after(self.start, self.started.elapsed());
        let now = if self.catches_up { steady.max(Timestamp::now()) } else { steady };
        Timestamp::from_millisecond(now.as_millisecond()).unwrap_or(now)
    }

    /// For ever, without a time.
    pub async fn sleep_until(&self, time: Option<Timestamp>) {
        match time {
            Some(time) => tokio::time::sleep(between(self.now(), time)).await,
            None => std::future::pending().await,
        }
    }
}
