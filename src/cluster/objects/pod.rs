//! The fields of a Pod that a drill reads.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::Deserialize;
use serde::de::IgnoredAny;

use super::{Conditions, Metadata, OwnerReference, lenient_time, nullable, typed_objects};
use crate::common::redact::Redacted;

/// What similar pods have in common. Pods are grouped by their summary, so that judging a workload
/// costs the same however many pods it has.
#[derive(Debug, Clone, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct PodSummary {
    pub owner: OwnerReference,
    pub images: BTreeMap<String, String>,
    pub revision: String,
    /// Neither Succeeded nor Failed.
    pub runs: bool,
    pub ready: bool,
    /// Whether this process has ever seen the pod ready. If not, the pod is still starting.
    pub was_ready: bool,
    pub terminating: bool,
    /// A reason such as `ImagePullBackOff` or `Unschedulable`.
    pub stuck_reason: Option<String>,
}

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(from = "PodJson")]
pub struct Pod {
    /// Without labels, annotations and owners.
    pub metadata: Metadata,
    pub node: String,
    /// When this process first saw the pod, by its own clock.
    pub first_seen: Timestamp,
    pub summary: PodSummary,
    /// Of its main container, without the runtime's prefix. It is empty unless that runs.
    pub container_id: Box<str>,
    pub stuck_message: Redacted,
    pub termination_message: Redacted,
    /// Whether `activeDeadlineSeconds` is set.
    pub has_deadline: bool,
}

impl Pod {
    /// The name of its owner, or for a ReplicaSet that of the Deployment.
    pub fn workload_name(&self) -> &str {
        let PodSummary { owner, revision, .. } = &self.summary;
        let deployment = owner.name.strip_suffix(revision).and_then(|name| name.strip_suffix('-'));
        deployment.filter(|_| owner.kind == "ReplicaSet").unwrap_or(&owner.name)
    }
}

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct PodSpec {
    pub(super) node_name: String,
    active_deadline_seconds: Option<i64>,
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

/// A pod as the API has it, from which both `Pod` and `SystemPod` are made.
#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct PodJson {
    pub metadata: Metadata,
    pub spec: PodSpec,
    pub status: PodStatus,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct PodStatus {
    phase: String,
    pub conditions: Conditions,
    #[serde(deserialize_with = "nullable")]
    container_statuses: Vec<ContainerStatus>,
    #[serde(deserialize_with = "nullable")]
    init_container_statuses: Vec<ContainerStatus>,
}

impl PodStatus {
    pub fn is_unfinished(&self) -> bool {
        !matches!(self.phase.as_str(), "Succeeded" | "Failed")
    }

    pub fn containers(&self) -> impl Iterator<Item = &ContainerStatus> {
        self.init_container_statuses.iter().chain(&self.container_statuses)
    }
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct ContainerStatus {
    name: String,
    #[serde(rename = "containerID")]
    container_id: String,
    pub restart_count: u32,
    pub state: ContainerState,
    pub last_state: ContainerState,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct ContainerState {
    running: Option<IgnoredAny>,
    pub waiting: Option<ContainerStateDetail>,
    pub terminated: Option<ContainerStateDetail>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct ContainerStateDetail {
    #[serde(deserialize_with = "nullable")]
    pub reason: String,
    message: Redacted,
    #[serde(deserialize_with = "lenient_time")]
    pub started_at: Option<Timestamp>,
    #[serde(deserialize_with = "lenient_time")]
    pub finished_at: Option<Timestamp>,
}

impl PodJson {
    /// The main container is the one that `kubectl logs` would choose. A script searches for its ID, so
    /// only a long one of hex digits is taken.
    fn main_container_id(&self) -> Option<&str> {
        let named = self.metadata.annotation("kubectl.kubernetes.io/default-container");
        let containers = &self.spec.containers;
        let main =
            containers.iter().find(|spec| Some(&*spec.name) == named).or(containers.first())?;
        let status =
            self.status.container_statuses.iter().find(|status| status.name == main.name)?;
        let (_, id) = status.state.running.and(status.container_id.split_once("://"))?;
        (id.len() >= 32 && id.bytes().all(|byte| byte.is_ascii_hexdigit())).then_some(id)
    }
}

impl From<PodJson> for Pod {
    fn from(pod: PodJson) -> Self {
        let container_id = pod.main_container_id().unwrap_or_default().into();
        let PodJson { metadata, spec, status } = pod;
        let starting = ["", "ContainerCreating", "PodInitializing"];
        let waiting = status.containers().filter_map(|container| container.state.waiting.as_ref());
        let stuck = waiting
            .map(|state| (Redacted::message(&state.reason), &state.message))
            .find(|(reason, _)| !starting.contains(&reason.as_str()));
        let unscheduled = status.conditions.with_status("PodScheduled", false);
        let (stuck_reason, stuck_message) = stuck
            .or(unscheduled.map(|condition| (condition.reason.clone(), &condition.message)))
            .unzip();
        let revision =
            metadata.label("pod-template-hash").or(metadata.label("controller-revision-hash"));
        let summary = PodSummary {
            owner: metadata.owner_references.first().cloned().unwrap_or_default(),
            images: spec.images(),
            revision: revision.unwrap_or_default().to_owned(),
            runs: status.is_unfinished(),
            ready: status.conditions.is_true("Ready"),
            was_ready: status.conditions.is_true("Ready"),
            terminating: metadata.deletion_timestamp.is_some(),
            stuck_reason: stuck_reason.map(String::from),
        };
        let ends = status
            .containers()
            .flat_map(|container| [&container.state.terminated, &container.last_state.terminated]);
        let ended = ends.flatten().find(|state| !state.message.is_empty());
        let Metadata { name, namespace, uid, resource_version, creation_timestamp, .. } = metadata;
        Self {
            metadata: Metadata {
                name,
                namespace,
                uid,
                resource_version,
                creation_timestamp,
                ..Metadata::default()
            },
            node: spec.node_name,
            has_deadline: spec.active_deadline_seconds.is_some(),
            first_seen: Timestamp::UNIX_EPOCH,
            summary,
            container_id,
            stuck_message: stuck_message.cloned().unwrap_or_default(),
            termination_message: ended.map(|ended| ended.message.clone()).unwrap_or_default(),
        }
    }
}

typed_objects!(Pod);
