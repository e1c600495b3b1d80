//! From a probe's samples to its outages.

pub mod outage;
pub mod samples;
