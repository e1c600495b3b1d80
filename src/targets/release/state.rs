//! What the release target stores. It is part of the stored format.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::journal::{RequestAnnotation, Round};
use crate::platforms::openshift::DesiredUpdate;

/// Versions by the name of the operand.
pub type Operands = BTreeMap<String, String>;

/// The target's part of a round's plan.
#[derive(Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ReleasePlan {
    /// By the name of the operator.
    #[serde(rename = "baseline")]
    pub original_operands: BTreeMap<String, Operands>,
    /// The ClusterVersion's `desiredUpdate` when the round began.
    pub earlier: Option<DesiredUpdate>,
    /// When the last upgrade began, by the cluster's clock.
    pub last_upgrade_started: Option<Timestamp>,
}

/// The target's part of a request.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct ReleaseRequest {
    /// The `desiredUpdate` that the upgrade replaced, which a withdrawal restores.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub earlier: Option<DesiredUpdate>,
    /// The `desiredUpdate` before any request of ours.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub original: Option<DesiredUpdate>,
    /// Fingerprints of the rejections that showed before the request.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub stale: Vec<String>,
}

pub fn release_plan(round: &Round) -> &ReleasePlan {
    round.plan.target_state.get()
}

pub fn release_request(request: &RequestAnnotation) -> &ReleaseRequest {
    request.target_state.get()
}
