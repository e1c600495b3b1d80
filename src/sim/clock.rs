//! The simulated clock and random numbers. Both depend only on the setup.

use std::ops::Range;
use std::time::Duration;

use jiff::Timestamp;
use rand::rngs::ChaCha8Rng;
use rand::{RngExt, SeedableRng};
use sha2::{Digest, Sha256};
use tokio::time::Instant;

/// Longer than any run, and short enough to add to an `Instant`.
pub const FOREVER: Duration = Duration::from_secs(20 * 365 * 24 * 3600);

#[derive(Clone, Copy)]
pub struct SimClock {
    start: Timestamp,
    origin: Instant,
}

impl SimClock {
    pub fn starting_at(start: Timestamp) -> Self {
        Self { start, origin: Instant::now() }
    }

    pub fn now(&self) -> Timestamp {
        self.start.checked_add(self.origin.elapsed()).unwrap_or(Timestamp::MAX)
    }

    /// Now, in the whole seconds that Kubernetes objects carry.
    pub fn timestamp(&self) -> String {
        format!("{:.0}", self.now())
    }
}

pub fn after(wait: Duration) -> Instant {
    Instant::now() + wait.min(FOREVER)
}

/// A named stream of random numbers. Each purpose has its own, so that no draw shifts another's.
pub struct SeededRandom {
    rng: ChaCha8Rng,
    pace: f64,
}

impl SeededRandom {
    pub fn new(seed: u64, pace: f64, purpose: &str) -> Self {
        let key = Sha256::digest(format!("world/{seed}/{purpose}"));
        Self { rng: ChaCha8Rng::from_seed(key.into()), pace }
    }

    pub fn with_probability(&mut self, rate: f64) -> bool {
        rate > 0.0 && self.rng.random::<f64>() < rate
    }

    pub fn index_below(&mut self, limit: usize) -> usize {
        self.rng.random_range(0..limit.max(1))
    }

    /// Converts simulated seconds to a duration at `Setup::pace`.
    pub fn at_pace(&self, seconds: f64) -> Duration {
        Duration::try_from_secs_f64(seconds * self.pace).unwrap_or(FOREVER)
    }

    /// A random duration within this range of simulated seconds.
    pub fn duration_in(&mut self, seconds: Range<f64>) -> Duration {
        let share = self.rng.random::<f64>();
        self.at_pace(seconds.start + share * (seconds.end - seconds.start))
    }

    pub fn deadline(&mut self, seconds: Range<f64>) -> Instant {
        after(self.duration_in(seconds))
    }

    /// The time until the next event, for events that are `mean` apart on average.
    pub fn random_interval(&mut self, mean: Duration) -> Duration {
        self.duration_in(mean.as_secs_f64() * 0.2..mean.as_secs_f64() * 1.8)
            .max(Duration::from_millis(1))
    }

    pub fn pod_suffix(&mut self) -> String {
        format!("{:.5}", self.uuid())
    }

    pub fn uuid(&mut self) -> String {
        let [a, b, c, d, e, f, g, h] = self.rng.random::<[u16; 8]>();
        let (d, e) = (d >> 4, e >> 4);
        format!("{a:04x}{b:04x}-{c:04x}-4{d:03x}-8{e:03x}-{f:04x}{g:04x}{h:04x}")
    }
}

/// The first `digits` hexadecimal digits of a SHA-256.
pub fn digest(text: &str, digits: usize) -> String {
    format!("{:.digits$x}", Sha256::digest(text))
}
