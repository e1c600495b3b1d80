//! The seeded choices that make a case.

use std::ops::Range;
use std::time::Duration;

use rand::rngs::ChaCha8Rng;
use rand::{RngExt, SeedableRng};

pub struct Dice(ChaCha8Rng);

impl Dice {
    pub fn new(seed: u64) -> Self {
        Self(ChaCha8Rng::seed_from_u64(seed))
    }

    pub fn chance(&mut self, rate: f64) -> bool {
        self.0.random_bool(rate)
    }

    pub fn within(&mut self, range: Range<f64>) -> f64 {
        self.0.random_range(range)
    }

    pub fn pick<T: Clone>(&mut self, choices: &[T]) -> T {
        choices[self.0.random_range(0..choices.len())].clone()
    }

    pub fn seconds(&mut self, range: Range<f64>) -> Duration {
        Duration::from_millis((self.within(range) * 1000.0) as u64)
    }
}
