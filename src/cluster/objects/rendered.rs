//! What an upgrade will do, where a program such as Helm can say so beforehand.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{SpecChange, WorkloadId};

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum WorkloadChange {
    /// It gets a new pod template.
    Changed,
    Unchanged,
    Added,
    /// Added, and left in place by the rollback.
    AddedAndKept,
    Dropped,
}

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct RenderedUpgrade {
    /// The release's revision that this was rendered from.
    pub revision: u64,
    pub from: String,
    pub to: String,
    /// With the replicas that the manifest gives each.
    pub workloads: BTreeMap<WorkloadId, (WorkloadChange, u32)>,
    /// Of the workloads that are in the new manifest.
    pub specs: BTreeMap<WorkloadId, SpecChange>,
    /// Flags that the upgrade's program needs to do what was rendered. They are never stored.
    pub flags: Vec<String>,
    pub manifests: Arc<RenderedManifests>,
}

/// For the preflight's dry run. They hold Secrets, and are never stored.
#[derive(derive_more::Debug, Default, PartialEq, Eq)]
pub struct RenderedManifests {
    #[debug(skip)]
    pub old: String,
    #[debug(skip)]
    pub new: String,
    pub is_server_side: bool,
    /// Whether a Job or a pod runs, or a CRD is made, before the first object is written.
    pub runs_hook_first: bool,
}
