//! The `evidence` section.

use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{As, CommandValueType, Timeout, minutes};

#[derive(Debug, Clone, PartialEq, Deserialize, Serialize, JsonSchema)]
pub struct EvidenceSettings {
    /// Your own collector, run at a round's first failure. {dir} becomes the folder to write to.
    #[serde(with = "As::<CommandValueType>")]
    pub collect: Vec<String>,
    /// The collector is stopped after this long.
    #[serde(default = "minutes::<10>", with = "As::<Timeout>")]
    pub timeout: Duration,
}
