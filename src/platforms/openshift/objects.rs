//! The fields of OpenShift's objects that a drill reads.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::cluster::objects::{Conditions, Metadata, lenient_time, nullable, typed_objects};
use crate::journal::Release;

/// `spec.desiredUpdate`. Every key is written, since a merge patch would keep an omitted one.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct DesiredUpdate {
    #[serde(deserialize_with = "nullable")]
    pub architecture: String,
    #[serde(flatten)]
    pub release: Release,
    pub force: bool,
}

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default)]
pub struct ClusterVersion {
    pub metadata: Metadata,
    pub spec: VersionSpec,
    #[serde(deserialize_with = "nullable")]
    pub status: VersionStatus,
}

impl ClusterVersion {
    /// What `spec.desiredUpdate` asks for.
    pub fn requested_release(&self) -> Option<&Release> {
        self.spec.desired_update.as_ref().map(|update| &update.release)
    }
}

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct VersionSpec {
    pub desired_update: Option<DesiredUpdate>,
    #[serde(deserialize_with = "nullable")]
    pub overrides: Vec<ComponentOverride>,
}

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default)]
pub struct ComponentOverride {
    pub kind: String,
    pub namespace: String,
    pub name: String,
    pub unmanaged: bool,
}

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct VersionStatus {
    pub desired: Release,
    /// Newest first.
    #[serde(deserialize_with = "nullable")]
    pub history: Vec<HistoryEntry>,
    #[serde(deserialize_with = "nullable")]
    pub available_updates: Vec<Release>,
    pub observed_generation: i64,
    pub conditions: Conditions,
}

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct HistoryEntry {
    pub state: String,
    #[serde(flatten)]
    pub release: Release,
    #[serde(deserialize_with = "lenient_time")]
    pub started_time: Option<Timestamp>,
    /// Also set on an entry that was abandoned, so it never means success.
    #[serde(deserialize_with = "lenient_time")]
    pub completion_time: Option<Timestamp>,
}

impl HistoryEntry {
    pub fn is_completed(&self) -> bool {
        self.state == "Completed"
    }
}

/// An object of whose contents only the status is read.
#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, bound = "S: Deserialize<'de> + Default")]
pub struct ObjectWithStatus<S> {
    pub metadata: Metadata,
    #[serde(deserialize_with = "nullable")]
    pub status: S,
}

pub type ClusterOperator = ObjectWithStatus<OperatorStatus>;
pub type Etcd = ObjectWithStatus<EtcdStatus>;
pub type Infrastructure = ObjectWithStatus<InfrastructureStatus>;

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default)]
pub struct OperatorStatus {
    #[serde(deserialize_with = "nullable")]
    pub versions: Vec<OperandVersion>,
    pub conditions: Conditions,
}

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default)]
pub struct OperandVersion {
    pub name: String,
    pub version: String,
}

impl ClusterOperator {
    pub fn operand(&self, name: &str) -> Option<&str> {
        let operand = self.status.versions.iter().find(|operand| operand.name == name)?;
        Some(operand.version.as_str()).filter(|version| !version.is_empty())
    }
}

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default)]
pub struct MachineConfigPool {
    pub metadata: Metadata,
    pub spec: PoolSpec,
    #[serde(deserialize_with = "nullable")]
    pub status: PoolStatus,
}

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default)]
pub struct PoolSpec {
    pub paused: bool,
}

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct PoolStatus {
    pub observed_generation: i64,
    pub machine_count: i64,
    pub updated_machine_count: i64,
    pub conditions: Conditions,
}

impl MachineConfigPool {
    pub fn is_of_the_control_plane(&self) -> bool {
        matches!(self.metadata.name.as_str(), "master" | "arbiter")
    }

    /// The pool's own explanation, if it is degraded.
    pub fn degraded_reason(&self) -> Option<String> {
        let conditions = &self.status.conditions;
        let degraded = conditions.with_status("Degraded", true)?;
        Some(conditions.with_status("NodeDegraded", true).unwrap_or(degraded).describe())
    }

    /// The pool's progress, if it has work left and is not paused.
    pub fn describe_update_progress(&self) -> Option<String> {
        let PoolStatus { observed_generation, machine_count, updated_machine_count, conditions } =
            &self.status;
        if self.spec.paused {
            None
        } else if *observed_generation < self.metadata.generation {
            Some("has not seen its latest configuration".to_owned())
        } else {
            (conditions.is_true("Updating") || !conditions.is_true("Updated"))
                .then(|| format!("has updated {updated_machine_count} of {machine_count} nodes"))
        }
    }

    pub fn nodes_left(&self) -> u32 {
        let left = self.status.machine_count.saturating_sub(self.status.updated_machine_count);
        u32::try_from(left).ok().filter(|_| !self.spec.paused).unwrap_or(0)
    }
}

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct InfrastructureStatus {
    pub control_plane_topology: String,
}

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct EtcdStatus {
    pub conditions: Conditions,
    #[serde(deserialize_with = "nullable")]
    pub node_statuses: Vec<EtcdNodeRevision>,
}

/// Which revision of etcd's static pod a node runs, and which it is being given.
#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct EtcdNodeRevision {
    pub node_name: String,
    pub current_revision: i64,
    pub target_revision: i64,
}

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct DisruptionBudget {
    pub metadata: Metadata,
    pub status: BudgetStatus,
}

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct BudgetStatus {
    pub disruptions_allowed: i64,
    pub current_healthy: usize,
}

typed_objects!(ClusterVersion, ClusterOperator, MachineConfigPool);
typed_objects!(Infrastructure, Etcd, DisruptionBudget);
