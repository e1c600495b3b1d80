//! Keeps the checks that call the API for every object from loading it.

use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::{Instant, sleep};

pub const REQUESTS_AT_ONCE: usize = 4;
pub const REQUESTS_PER_SECOND: u32 = 100;
/// A small cluster is done within this many requests, which are not spread out.
pub const BURST: u32 = 600;

#[derive(Default)]
pub struct RequestPacer {
    /// When the requests so far would have been sent at the steady rate.
    caught_up: Mutex<Option<Instant>>,
}

impl RequestPacer {
    pub async fn wait_for_turn(&self) {
        let interval = Duration::from_secs(1) / REQUESTS_PER_SECOND;
        let now = Instant::now();
        let due = {
            let mut caught_up = self.caught_up.lock();
            let due = caught_up.map_or(now, |at| at.max(now)) + interval;
            *caught_up.insert(due)
        };
        let wait = (due - now).saturating_sub(interval * BURST);
        if !wait.is_zero() {
            sleep(wait).await;
        }
    }
}
