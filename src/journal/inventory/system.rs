//! The workloads and static pods that kube-system had when a round began.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_with::apply;

use crate::journal::is_default;

/// By kind and name, such as `Deployment coredns`.
pub type SystemInventory = BTreeMap<String, SystemComponent>;

#[apply(_ => #[serde(skip_serializing_if = "is_default")])]
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct SystemComponent {
    /// How many pods it should have. For a static pod, that is how many it had.
    pub pods: u32,
    /// How many copies of a static pod were on nodes of the control plane.
    pub on_masters: u32,
    /// A workload's `k8s-app` label or the like, by which one of another name may succeed it.
    pub app: String,
    /// How many of its pods were missing or unwell before the round, until none is.
    pub unwell_before: u32,
    /// Whether it went while the upgrade was under way.
    pub dropped: bool,
}

impl SystemComponent {
    /// How many of its pods may be missing or unwell. One that never worked is excused at any size.
    pub fn allowed_unready_pods(&self) -> u32 {
        if self.unwell_before >= self.pods.max(1) { u32::MAX } else { self.unwell_before }
    }
}
