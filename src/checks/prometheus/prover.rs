//! The questions that prove that a query had no result, now or over a stretch of Prometheus's history.

use std::time::Duration;

use jiff::Timestamp;

use super::answer::{HAS_ALERTS, IS_SCRAPING};
use super::client::{PrometheusClient, QueryRange};
use super::proof::LiveProof;
use crate::common::time::between;

pub const NOT_SCRAPING: &str = "Prometheus has no fresh samples of `up`";
const NO_ALERT: &str = "Prometheus shows no rules, and had no alert at all";

/// Why an answer, or a stretch of history, is no proof.
pub enum Unproved {
    Breach(String),
    NoAnswer(String),
    Partial(String),
    /// Prometheus answers, and has not scraped or evaluated yet.
    Idle,
    Missing(String),
}

impl From<String> for Unproved {
    fn from(why: String) -> Self {
        Self::NoAnswer(why)
    }
}

pub struct Prover<'a> {
    pub prometheus: &'a PrometheusClient,
    pub query: &'a str,
    pub every: Duration,
    /// Whether the query is of alerts, on a server that shows no rules.
    pub hides_rules: bool,
}

impl Prover<'_> {
    /// The queries that have a result while an empty answer means something, each with its lack in words.
    fn witnesses(&self) -> Vec<(&'static str, &'static str)> {
        [(IS_SCRAPING, NOT_SCRAPING)]
            .into_iter()
            .chain(self.hides_rules.then_some((HAS_ALERTS, NO_ALERT)))
            .collect()
    }

    pub async fn prove_by_history(&self, range: QueryRange) -> Result<(), Unproved> {
        let answer = self.prometheus.ask_over(self.query, range).await?;
        if let Some(breach) = answer.data.describe_found_series() {
            return Err(Unproved::Breach(breach));
        }
        answer.whole_data()?;
        for (witness, lack) in self.witnesses() {
            let samples =
                self.prometheus.ask_over(witness, range).await?.whole_data()?.sample_count();
            range.require_sample_per_step(samples, lack).map_err(Unproved::Missing)?;
        }
        Ok(())
    }

    /// Asks the query now. After a missed answer, the history has to cover the time since the last proof.
    pub async fn extend_proof(
        &self,
        proof: &mut LiveProof,
        now: impl Fn() -> Timestamp,
    ) -> Result<(), Unproved> {
        let answer = self.prometheus.ask(self.query).await?;
        if let Some(breach) = answer.data.describe_found_series() {
            return Err(Unproved::Breach(breach));
        }
        if let Err(partial) = answer.whole_data() {
            proof.note_missed_answer();
            return Err(Unproved::Partial(partial));
        }
        let answered = now();
        let is_unbroken = proof.note_answer(answered, self.every);
        if is_unbroken {
            for (witness, _) in self.witnesses() {
                let found =
                    self.prometheus.ask(witness).await?.whole_data()?.describe_found_series();
                if found.is_none() {
                    // Only a Prometheus that has started anew is given time. One that has kept its
                    // history has been idle for as long as is allowed.
                    let age = between(proof.proved_until, now()).as_secs_f64() + 1.0;
                    let then = QueryRange::ending_at(
                        self.prometheus.server_time().await? - age,
                        Duration::ZERO,
                        self.every,
                    );
                    if self.prometheus.ask_over(witness, then).await?.data.sample_count() > 0 {
                        proof.note_missed_answer();
                    }
                    return Err(Unproved::Idle);
                }
            }
        } else {
            let end = self.prometheus.server_time().await?;
            let range = QueryRange::ending_at(end, between(proof.proved_until, now()), self.every);
            self.prove_by_history(range).await?;
        }
        *proof = LiveProof::until(answered);
        Ok(())
    }
}
