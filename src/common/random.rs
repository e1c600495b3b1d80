//! Seeded random numbers. Each draw has its own named stream, so adding a draw changes no other,
//! and a resumed run draws the same values as the first process would have.

use std::time::Duration;

use rand::rngs::ChaCha8Rng;
use rand::{RngExt, SeedableRng};
use sha2::{Digest, Sha256};

#[derive(Debug, Clone, Copy)]
pub struct RandomStreams {
    pub seed: u64,
    pub round: u64,
}

impl RandomStreams {
    pub fn stream(self, purpose: &str, index: usize) -> ChaCha8Rng {
        let name = format!("{}/{}/{purpose}/{index}", self.seed, self.round);
        ChaCha8Rng::from_seed(Sha256::digest(name).into())
    }

    pub fn duration_within(
        self,
        purpose: &str,
        index: usize,
        (min, max): (Duration, Duration),
    ) -> Duration {
        let room = u64::try_from(max.saturating_sub(min).as_millis()).unwrap_or(u64::MAX);
        let millis = self.stream(purpose, index).random_range(0..=room);
        min.saturating_add(Duration::from_millis(millis))
    }
}
