use serde::Deserialize;

use super::{Conditions, Meta, nullable};

pub const CONTROL_PLANE_ROLE: &str = "node-role.kubernetes.io/control-plane";
pub const MASTER_ROLE: &str = "node-role.kubernetes.io/master";
pub const ARBITER_ROLE: &str = "node-role.kubernetes.io/arbiter";
/// k3s, RKE and RKE2 give this to their voters.
pub const ETCD_ROLE: &str = "node-role.kubernetes.io/etcd";
pub const RKE_ROLE: &str = "node-role.kubernetes.io/controlplane";
pub const MICROK8S_ROLE: &str = "node.kubernetes.io/microk8s-controlplane";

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
    #[serde(deserialize_with = "nullable")]
    pub taints: Vec<Taint>,
}

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default)]
pub struct Taint {
    pub key: String,
    pub value: String,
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

    pub fn has_role(&self, role: &str) -> bool {
        self.metadata.label(role).is_some_and(|value| value != "false")
    }

    /// Whether it has one of the control plane's roles as kubeadm and OpenShift spell them.
    pub fn has_upstream_role(&self) -> bool {
        [CONTROL_PLANE_ROLE, MASTER_ROLE, ARBITER_ROLE].iter().any(|role| self.has_role(role))
    }

    /// Whether a label says that it runs an API server.
    pub fn is_master(&self) -> bool {
        let roles = [CONTROL_PLANE_ROLE, MASTER_ROLE, RKE_ROLE, MICROK8S_ROLE];
        roles.iter().any(|role| self.has_role(role))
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
