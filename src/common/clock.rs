//! The clock that all code reads. It runs on tokio's monotonic time, so a simulation can pause it.
//! A change to the system clock has no effect until a caller applies it with `apply_wall_clock_jump`.

use std::sync::Arc;
use std::time::Duration;

use jiff::{SignedDuration, Timestamp};
use parking_lot::Mutex;
use tokio::time::Instant;

use super::time::{after, between};

/// A smaller difference is noise, since two clocks are never read at exactly the same moment.
const MIN_JUMP: Duration = Duration::from_secs(1);

#[derive(Clone)]
pub struct Clock {
    wall: Arc<dyn Fn() -> Timestamp + Send + Sync>,
    state: Arc<Mutex<ClockState>>,
}

struct ClockState {
    start: Timestamp,
    started: Instant,
    /// How far ahead the wall clock was when last compared.
    wall_ahead: SignedDuration,
}

impl ClockState {
    fn now(&self) -> Timestamp {
        after(self.start, self.started.elapsed())
    }
}

impl Clock {
    pub fn new(wall: impl Fn() -> Timestamp + Send + Sync + 'static) -> Self {
        let state =
            ClockState { start: wall(), started: Instant::now(), wall_ahead: SignedDuration::ZERO };
        Self { wall: Arc::new(wall), state: Arc::new(Mutex::new(state)) }
    }

    /// The current time, in whole milliseconds.
    pub fn now(&self) -> Timestamp {
        let now = self.state.lock().now();
        Timestamp::from_millisecond(now.as_millisecond()).unwrap_or(now)
    }

    /// The system's time. Use it for display and calendar schedules, never for a time limit.
    pub fn wall_time(&self) -> Timestamp {
        (self.wall)()
    }

    /// Sets the clock. Call this only before a run is started or resumed.
    pub fn set(&self, now: Timestamp) {
        let wall_ahead = self.wall_time().duration_since(now);
        *self.state.lock() = ClockState { start: now, started: Instant::now(), wall_ahead };
    }

    /// If the wall clock has jumped ahead, advances by as much and returns the time before the jump.
    /// The monotonic clock stops while this machine sleeps, but the cluster keeps running.
    pub fn apply_wall_clock_jump(&self) -> Option<Timestamp> {
        let mut state = self.state.lock();
        // The wall clock is read first, so that a stall between the readings is not seen as a jump.
        let wall = self.wall_time();
        let before = state.now();
        let ahead = wall.duration_since(before);
        let change = ahead.saturating_sub(state.wall_ahead);
        if change.unsigned_abs() < MIN_JUMP {
            return None;
        }
        if change.is_negative() {
            state.wall_ahead = self.wall_time().duration_since(state.now());
            return None;
        }
        state.start = after(state.start, change.unsigned_abs());
        Timestamp::from_millisecond(before.as_millisecond()).ok()
    }

    /// Never returns if `time` is `None`.
    pub async fn sleep_until(&self, time: Option<Timestamp>) {
        match time {
            Some(time) => tokio::time::sleep(between(self.now(), time)).await,
            None => std::future::pending().await,
        }
    }
}
