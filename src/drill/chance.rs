//! Every draw has a stream of its own, so a new draw in one place shifts no other, and a resumed
//! run draws what the first process would have.

use std::time::Duration;

use rand::{RngExt, SeedableRng, rngs::ChaCha8Rng};
use sha2::{Digest, Sha256};

use crate::config::Span;

#[derive(Debug, Clone, Copy)]
pub struct Chance {
    pub seed: u64,
    pub round: u64,
}

impl Chance {
    pub fn stream(self, purpose: &str, index: usize) -> ChaCha8Rng {
        let name = format!("{}/{}/{purpose}/{index}", self.seed, self.round);
        ChaCha8Rng::from_seed(Sha256::digest(name).into())
    }

    pub fn within(self, purpose: &str, index: usize, span: Span) -> Duration {
        let room = u64::try_from(span.max.saturating_sub(span.min).as_millis()).unwrap_or(u64::MAX);
        span.min.saturating_add(Duration::from_millis(
            self.stream(purpose, index).random_range(0..=room),
        ))
    }
}
