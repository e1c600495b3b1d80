//! `kind: promql` and `kind: alerts`: a query of Prometheus has no result all through the round.

mod alerts;
mod answer;
mod check;
mod client;
mod observer;
mod proof;
mod prover;
mod rules;

pub use self::answer::IS_SCRAPING;
pub use self::check::{ALERTS, PROMQL};
