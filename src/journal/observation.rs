//! What the journal records of the cluster as a round goes on.

use std::fmt;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::is_default;
use crate::common::time::format_time;

/// How many components or pods are at the round's target. The count falls during a rollback.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Progress {
    pub updated: u32,
    pub total: u32,
}

impl Progress {
    /// The percentage, rounded to one decimal.
    pub fn percent(self) -> f64 {
        (f64::from(self.updated) * 1000.0 / f64::from(self.total.max(1))).round() / 10.0
    }

    pub fn whole_percent(self) -> u64 {
        u64::from(self.updated) * 100 / u64::from(self.total.max(1))
    }
}

/// An operator, a workload, or the objects of one entry in `upgrade.track`.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ComponentStatus {
    pub name: String,
    /// False for an operator outside the release, which is shown but neither counted nor judged.
    pub counted: bool,
    pub version: Option<String>,
    /// Whether the component is at the round's target version, even during a rollback.
    pub updated: bool,
    /// Whether the component is working on the current request.
    pub updating: bool,
    pub available: Option<bool>,
    pub degraded: Option<bool>,
    pub progressing: Option<bool>,
    pub message: String,
    /// Why the component is not done with the current request.
    #[serde(rename = "lag")]
    pub pending: Option<PendingReason>,
    /// When the cluster says that the condition behind `message` began.
    pub since: Option<Timestamp>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
#[serde(rename_all = "camelCase")]
pub enum PendingReason {
    #[error("has not reported yet")]
    NotReported,
    /// The operands that are not at their expected version.
    #[error("is not at the expected version ({})", .0.join(", "))]
    Behind(Vec<String>),
    #[error("is not available")]
    Unavailable,
    #[error("is degraded")]
    Degraded,
    #[error("is still progressing")]
    Progressing,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct NodeState {
    pub name: String,
    pub ready: bool,
    pub updating: bool,
    /// Who is updating the node, while `updating` is set.
    #[serde(default, skip_serializing_if = "is_default")]
    pub updater: String,
    pub boot_id: String,
}

/// Which pods of a `Recreate` Deployment run.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct OldAndNewPods {
    pub original: bool,
    pub updated: bool,
    pub any_ready: bool,
    /// The Deployment has had another strategy in this round, so its pods are no longer followed.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub other_strategy: bool,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum OutageCause {
    OurFault {
        name: String,
        node: String,
    },
    /// The platform was updating this node.
    #[serde(rename = "upgradeReboot")]
    NodeUpdate(String),
    Updating(String),
    /// The failure was on our side, so the outage counts against no budget.
    #[serde(rename = "observer")]
    OurSide,
    Unknown,
}

/// Whether a drill file means this component by `name`, which may lack its kind and its namespace.
pub fn is_named(component: &str, name: &str) -> bool {
    component.strip_suffix(name).is_some_and(|rest| rest.is_empty() || rest.ends_with('/'))
}

impl fmt::Display for ComponentStatus {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.name)?;
        match &self.pending {
            None => f.write_str(" is done")?,
            Some(pending @ PendingReason::Behind(_)) if self.degraded == Some(true) => {
                write!(f, " {pending} and is degraded")?
            }
            Some(pending @ PendingReason::Behind(_)) if self.available == Some(false) => {
                write!(f, " {pending} and is not available")?
            }
            Some(PendingReason::Behind(_)) if self.updating => f.write_str(" is updating")?,
            Some(pending) => write!(f, " {pending}")?,
        }
        if let Some(since) = self.since {
            write!(f, " since {}", format_time(since))?;
        }
        if !self.message.is_empty() {
            write!(f, ": {}", self.message)?;
        }
        Ok(())
    }
}
