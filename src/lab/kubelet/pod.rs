//! The little that the lab keeps of each pod, so that thousands fit in memory.

use std::collections::BTreeMap;
use std::time::Duration;

use serde_json::Value;

use super::faults::FaultOrder;
use crate::lab::api::{core_path, items, text};
use crate::lab::registry::{Labels, labels};

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum RestartPolicy {
    Always,
    OnFailure,
    Never,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Role {
    Init,
    /// An init container that runs beside the others.
    Sidecar,
    Main,
}

#[derive(Debug, Clone, PartialEq)]
pub struct ContainerSpec {
    pub name: String,
    pub image: String,
    pub role: Role,
}

#[derive(Debug, Clone, PartialEq)]
pub struct PodSummary {
    pub uid: String,
    pub namespace: String,
    pub name: String,
    pub generation: Option<u64>,
    pub labels: Labels,
    pub ports: BTreeMap<String, u16>,
    /// In the order in which they start.
    pub containers: Vec<ContainerSpec>,
    pub restart_policy: RestartPolicy,
    pub grace: Duration,
    pub active_deadline: Option<Duration>,
    pub fault: Option<FaultOrder>,
    pub is_deleting: bool,
    /// The API no longer has it.
    pub is_gone: bool,
    /// Whether a readiness gate is closed.
    pub is_gated: bool,
    /// What the API has. The node controller changes it when a node falls silent.
    pub is_stored_as_ready: bool,
}

impl PodSummary {
    /// Without `has_programs`, nothing would ever open a readiness gate.
    pub fn new(pod: &Value, has_programs: bool) -> Self {
        let (metadata, spec) = (&pod["metadata"], &pod["spec"]);
        let seconds = |value: &Value| value.as_u64().map(Duration::from_secs);
        let is_true = |kind: &Value| {
            let mut conditions = items(&pod["status"]["conditions"]).iter();
            Some(conditions.find(|condition| condition["type"] == *kind)?["status"] == "True")
        };
        let container = |container: &Value, role| ContainerSpec {
            name: text(&container["name"]).to_owned(),
            image: text(&container["image"]).to_owned(),
            role,
        };
        let first = items(&spec["initContainers"]).iter().map(|init| {
            container(
                init,
                if init["restartPolicy"] == "Always" { Role::Sidecar } else { Role::Init },
            )
        });
        let main = items(&spec["containers"]);
        let port = |port: &Value| {
            Some((
                port["name"].as_str()?.to_owned(),
                port["containerPort"].as_u64()?.try_into().ok()?,
            ))
        };
        let mut gates = items(&spec["readinessGates"]).iter();
        Self {
            uid: text(&metadata["uid"]).to_owned(),
            namespace: text(&metadata["namespace"]).to_owned(),
            name: text(&metadata["name"]).to_owned(),
            generation: metadata["generation"].as_u64(),
            labels: labels(&metadata["labels"]),
            ports: main.iter().flat_map(|main| items(&main["ports"])).filter_map(port).collect(),
            containers: first.chain(main.iter().map(|main| container(main, Role::Main))).collect(),
            restart_policy: match text(&spec["restartPolicy"]) {
                "Never" => RestartPolicy::Never,
                "OnFailure" => RestartPolicy::OnFailure,
                _ => RestartPolicy::Always,
            },
            grace: seconds(&metadata["deletionGracePeriodSeconds"])
                .or(seconds(&spec["terminationGracePeriodSeconds"]))
                .unwrap_or_default(),
            active_deadline: seconds(&spec["activeDeadlineSeconds"]),
            fault: FaultOrder::from_pod(pod),
            is_deleting: metadata["deletionTimestamp"].is_string(),
            is_gone: false,
            is_gated: gates.any(|gate| !is_true(&gate["conditionType"]).unwrap_or(!has_programs)),
            is_stored_as_ready: is_true(&"Ready".into()) == Some(true),
        }
    }

    pub fn path(&self) -> String {
        core_path("pods", &self.namespace, &self.name)
    }
}
