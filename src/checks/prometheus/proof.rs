//! How far into the round a query is known to have had no result. An upgrade may erase Prometheus's
//! history, so this is kept as the round goes.

use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::client::{MAX_STEP, RETRY_LIMIT};
use crate::common::time::between;

/// As old as `IS_SCRAPING` lets a sample be. It leaves a new Prometheus time for its first scrape.
const MAX_TIME_WITHOUT_SCRAPE: Duration = Duration::from_secs(90);

#[derive(Clone, Copy, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct LiveProof {
    /// Up to here the query had no result, while Prometheus was scraping.
    pub proved_until: Timestamp,
    /// The latest whole answer. `None` if one has been missed since `proved_until`.
    last_answer: Option<Timestamp>,
}

impl LiveProof {
    pub fn until(at: Timestamp) -> Self {
        Self { proved_until: at, last_answer: Some(at) }
    }

    pub fn note_missed_answer(&mut self) {
        self.last_answer = None;
    }

    /// Takes a whole and empty answer to a query that is asked at each `every`. Returns whether the
    /// live answers alone reach up to `now`.
    pub fn note_answer(&mut self, now: Timestamp, every: Duration) -> bool {
        let max_silence = every.saturating_add(every.min(MAX_STEP) + RETRY_LIMIT);
        let in_time = |last: &Timestamp| between(*last, now) <= max_silence;
        self.last_answer = self.last_answer.filter(in_time).map(|_| now);
        self.last_answer.is_some()
            && between(self.proved_until, now) <= max_silence.max(MAX_TIME_WITHOUT_SCRAPE)
    }
}
