//! The keys of `kind: alerts`.

use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::config::{As, NonEmptyText, OwnName, Timeout, seconds};

#[derive(Debug, Deserialize, Serialize, JsonSchema)]
pub struct Alerts {
    /// The check's ID.
    #[serde(default = "default_alerts_name", with = "As::<OwnName>")]
    pub name: String,
    /// The severities that fail the check.
    #[serde(default = "critical", with = "As::<Vec<NonEmptyText>>")]
    pub severity: Vec<String>,
    /// The names of alerts that may fire.
    #[serde(default, with = "As::<Vec<NonEmptyText>>")]
    pub ignore: Vec<String>,
    /// How often Prometheus is asked.
    #[serde(default = "seconds::<15>", with = "As::<Timeout>")]
    pub every: Duration,
}

fn default_alerts_name() -> String {
    "alerts".to_owned()
}

fn critical() -> Vec<String> {
    vec!["critical".to_owned()]
}
