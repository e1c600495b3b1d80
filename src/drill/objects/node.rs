use serde::Deserialize;

use super::{Conditions, Meta};

pub const CONTROL_PLANE_ROLE: &str = "node-role.kubernetes.io/control-plane";
pub const MASTER_ROLE: &str = "node-role.kubernetes.io/master";
pub const ARBITER_ROLE: &str = "node-role.kubernetes.io/arbiter";

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default)]
pub struct Node {
    pub metadata: Meta,
    pub spec: NodeSpec,
    pub status: NodeStatus,
}

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default)]
pub struct NodeSpec {
    pub unschedulable: bool,
}

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct NodeStatus {
    pub conditions: Conditions,
    pub node_info: NodeInfo,
}

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default)]
pub struct NodeInfo {
    #[serde(rename = "bootID")]
    pub boot_id: String,
    #[serde(rename = "machineID")]
    pub machine_id: String,
}

impl Node {
    pub fn name(&self) -> &str {
        &self.metadata.name
    }

    pub fn boot_id(&self) -> &str {
        &self.status.node_info.boot_id
    }

    pub fn ready(&self) -> bool {
        self.status.conditions.is_true("Ready")
    }

    pub fn is_master(&self) -> bool {
        self.metadata.label(CONTROL_PLANE_ROLE).or(self.metadata.label(MASTER_ROLE)).is_some()
    }

    /// Whether its role gives it a vote in etcd.
    pub fn votes(&self) -> bool {
        self.is_master() || self.metadata.label(ARBITER_ROLE).is_some()
    }

    fn machine_config(&self, key: &str) -> Option<&str> {
        self.metadata.annotation(&format!("machineconfiguration.openshift.io/{key}"))
    }

    pub fn current_config(&self) -> &str {
        self.machine_config("currentConfig").unwrap_or_default()
    }

    /// Whether the machine-config operator may drain or reboot it at any moment.
    pub fn taken(&self) -> bool {
        self.machine_config("desiredConfig") != self.machine_config("currentConfig")
            || self.machine_config("state").is_some_and(|state| state != "Done")
            || self.machine_config("desiredDrain").is_some_and(|drain| drain.starts_with("drain-"))
            || self.machine_config("post-config-action") == Some("Rebooting")
    }
}
