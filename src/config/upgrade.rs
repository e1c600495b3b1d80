//! The keys of `upgrade` that every target shares.

use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{AnyDuration, As, Field, KeyError, Timeout, format_exact_duration, minutes};

#[derive(Debug, Clone, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct UpgradeSettings {
    /// Waives the release's signature and preconditions.
    #[serde(default)]
    pub force: bool,
    /// For the cluster to accept a request.
    #[serde(default = "minutes::<10>", with = "As::<Timeout>")]
    pub accept_timeout: Duration,
    /// For the upgrade, and again for the rollback.
    #[serde(default = "minutes::<150>", with = "As::<Timeout>")]
    pub timeout: Duration,
    /// A slower upgrade fails one check, and the drill goes on.
    #[serde(default, with = "As::<Option<Timeout>>")]
    pub expect_within: Option<Duration>,
    /// Fails an upgrade or a rollback in which nothing has moved for this long.
    #[serde(default, with = "As::<Option<Timeout>>")]
    pub stall_timeout: Option<Duration>,
    /// For each node of the node pools, after completion.
    #[serde(default = "minutes::<30>", with = "As::<Timeout>")]
    pub pool_timeout: Duration,
    /// How long the cluster must stay healthy at the end.
    #[serde(default = "minutes::<5>", with = "As::<AnyDuration>")]
    pub settle: Duration,
    /// To get that unbroken period. If left out: 30m, or settle plus 25m if longer.
    #[serde(default, with = "As::<Timeout>", skip_serializing_if = "Duration::is_zero")]
    pub settle_timeout: Duration,
    /// What to do with an upgrade that failed. If left out: rollback with `rollback.at`, else leave.
    pub on_failure: Option<OnFailure>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum OnFailure {
    Leave,
    Rollback,
}

impl UpgradeSettings {
    pub(super) fn validate(&mut self, section: &Field) -> Result<(), KeyError> {
        if self.settle_timeout.is_zero() {
            self.settle_timeout = minutes::<30>().max(self.settle + minutes::<25>());
        }
        if self.settle > self.settle_timeout {
            let [timeout, settle] = [&self.settle_timeout, &self.settle].map(format_exact_duration);
            let cause = format!("{timeout} is too short for a `settle` of {settle}");
            let fix = "raise it, or shorten `settle`";
            return Err(section.key("settleTimeout").refuse(cause, fix));
        }
        Ok(())
    }
}
