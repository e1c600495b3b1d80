//! The one clock. It follows tokio's, so it never jumps and can be paused.

use jiff::Timestamp;
use tokio::time::Instant;

use crate::drill::time::{after, between};

#[derive(Debug, Clone, Copy)]
pub struct Clock {
    start: Timestamp,
    started: Instant,
}

impl Clock {
    pub fn starting_at(start: Timestamp) -> Self {
        Self { start, started: Instant::now() }
    }

    pub fn real() -> Self {
        Self::starting_at(Timestamp::now())
    }

    /// In whole milliseconds.
    pub fn now(&self) -> Timestamp {
        let now = after(self.start, self.started.elapsed());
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
