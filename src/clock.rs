//! The one clock. It runs on tokio's monotonic time, so it can be paused, and no change to the system's
//! clock moves it until a caller takes that in as a jump.

use std::{
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::Duration,
};

use jiff::{SignedDuration, Timestamp};
use tokio::time::Instant;

use crate::drill::time::{after, between};

/// Two readings of two clocks never agree exactly.
const SMALLEST_JUMP: Duration = Duration::from_secs(1);

#[derive(Clone)]
pub struct Clock {
    wall: Arc<dyn Fn() -> Timestamp + Send + Sync>,
    state: Arc<Mutex<State>>,
}

struct State {
    start: Timestamp,
    started: Instant,
    /// How far ahead the wall clock was when last compared.
    wall_ahead: SignedDuration,
}

impl State {
    fn now(&self) -> Timestamp {
        after(self.start, self.started.elapsed())
    }
}

impl Clock {
    pub fn new(wall: impl Fn() -> Timestamp + Send + Sync + 'static) -> Self {
        let state =
            State { start: wall(), started: Instant::now(), wall_ahead: SignedDuration::ZERO };
        Self { wall: Arc::new(wall), state: Arc::new(Mutex::new(state)) }
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// In whole milliseconds.
    pub fn now(&self) -> Timestamp {
        let now = self.state().now();
        Timestamp::from_millisecond(now.as_millisecond()).unwrap_or(now)
    }

    /// For display and for the calendar, never for a limit.
    pub fn wall(&self) -> Timestamp {
        (self.wall)()
    }

    /// Only before a run is taken up.
    pub fn set(&self, now: Timestamp) {
        let wall_ahead = self.wall().duration_since(now);
        *self.state() = State { start: now, started: Instant::now(), wall_ahead };
    }

    /// If the wall clock has jumped ahead, moves on by as much, and returns the time before. The machine
    /// may have slept, which the monotonic clock does not count and the cluster does.
    pub fn take_jump(&self) -> Option<Timestamp> {
        let mut state = self.state();
        // In this order, a stall between the two readings cannot pass for a jump.
        let (wall, before) = (self.wall(), state.now());
        let ahead = wall.duration_since(before);
        let change = ahead.saturating_sub(state.wall_ahead);
        if change.unsigned_abs() < SMALLEST_JUMP {
            return None;
        }
        if change.is_negative() {
            state.wall_ahead = self.wall().duration_since(state.now());
            return None;
        }
        state.start = after(state.start, change.unsigned_abs());
        Timestamp::from_millisecond(before.as_millisecond()).ok()
    }

    /// For ever, without a time.
    pub async fn sleep_until(&self, time: Option<Timestamp>) {
        match time {
            Some(time) => tokio::time::sleep(between(self.now(), time)).await,
            None => std::future::pending().await,
        }
    }
}
