//! The `reset` section.

use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{As, CommandValueType, Timeout, minutes};

#[derive(Debug, Clone, PartialEq, Deserialize, Serialize, JsonSchema)]
pub struct ResetSettings {
    /// The program that rebuilds the cluster, and its arguments.
    #[serde(with = "As::<CommandValueType>")]
    pub run: Vec<String>,
    /// It is stopped after this long, which ends the run.
    #[serde(default = "minutes::<60>", with = "As::<Timeout>")]
    pub timeout: Duration,
    /// Set by `shrink`, whose next try needs a fresh cluster whatever became of this one.
    #[serde(skip)]
    pub after_any_verdict: bool,
}
