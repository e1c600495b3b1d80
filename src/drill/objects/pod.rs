use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::Deserialize;

use super::{Conditions, Meta, Owner, message, nullable};

/// What pods of one rollout have in common. They are counted by shape, so that judging a workload
/// costs the same however many pods it has.
#[derive(Debug, Clone, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct PodShape {
    pub owner: Owner,
    pub images: BTreeMap<String, String>,
    pub revision: String,
    /// Neither Succeeded nor Failed.
    pub runs: bool,
    pub ready: bool,
    /// This process has seen it ready. A pod that has never been is still starting.
    pub was_ready: bool,
    pub terminating: bool,
    /// A reason such as `ImagePullBackOff` or `Unschedulable`.
    pub trouble: Option<String>,
}

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(from = "WirePod")]
pub struct Pod {
    /// Without labels, annotations and owners.
    pub metadata: Meta,
    pub node: String,
    /// By this process's clock.
    pub first_seen: Timestamp,
    pub shape: PodShape,
    pub trouble_message: String,
    pub termination_message: String,
}

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct PodSpec {
    node_name: String,
    #[serde(deserialize_with = "nullable")]
    pub containers: Vec<Container>,
    #[serde(deserialize_with = "nullable")]
    pub init_containers: Vec<Container>,
}

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default)]
pub struct Container {
    pub name: String,
    pub image: String,
}

impl PodSpec {
    pub fn images(&self) -> BTreeMap<String, String> {
        let containers = self.containers.iter().chain(&self.init_containers);
        containers.map(|container| (container.name.clone(), container.image.clone())).collect()
    }
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct WirePod {
    metadata: Meta,
    spec: PodSpec,
    status: WireStatus,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct WireStatus {
    phase: String,
    conditions: Conditions,
    #[serde(deserialize_with = "nullable")]
    container_statuses: Vec<ContainerStatus>,
    #[serde(deserialize_with = "nullable")]
    init_container_statuses: Vec<ContainerStatus>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct ContainerStatus {
    state: ContainerState,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct ContainerState {
    waiting: Option<Explanation>,
    terminated: Option<Explanation>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Explanation {
    #[serde(deserialize_with = "message")]
    reason: String,
    #[serde(deserialize_with = "message")]
    message: String,
}

impl From<WirePod> for Pod {
    fn from(WirePod { metadata, spec, status }: WirePod) -> Self {
        let states = || {
            status
                .init_container_statuses
                .iter()
                .chain(&status.container_statuses)
                .map(|c| &c.state)
        };
        let stuck = states()
            .filter_map(|state| state.waiting.as_ref())
            .find(|waiting| {
                !matches!(waiting.reason.as_str(), "" | "ContainerCreating" | "PodInitializing")
            })
            .map(|waiting| (&waiting.reason, &waiting.message));
        let unscheduled =
            status.conditions.when("PodScheduled", false).map(|c| (&c.reason, &c.message));
        let trouble = stuck.or(unscheduled);
        let revision =
            metadata.label("pod-template-hash").or(metadata.label("controller-revision-hash"));
        let shape = PodShape {
            owner: metadata.owner_references.first().cloned().unwrap_or_default(),
            images: spec.images(),
            revision: revision.unwrap_or_default().to_owned(),
            runs: !matches!(status.phase.as_str(), "Succeeded" | "Failed"),
            ready: status.conditions.is_true("Ready"),
            was_ready: status.conditions.is_true("Ready"),
            terminating: metadata.deletion_timestamp.is_some(),
            trouble: trouble.map(|(reason, _)| reason.clone()),
        };
        let ended = states().find_map(|state| state.terminated.as_ref());
        let Meta { name, namespace, uid, resource_version, .. } = metadata;
        Self {
            metadata: Meta { name, namespace, uid, resource_version, ..Meta::default() },
            node: spec.node_name,
            first_seen: Timestamp::UNIX_EPOCH,
            shape,
            trouble_message: trouble.map(|(_, message)| message.clone()).unwrap_or_default(),
            termination_message: ended.map(|ended| ended.message.clone()).unwrap_or_default(),
        }
    }
}
