//! Summaries of the pods in kube-system. Each node has several, so only the judged fields are kept.

use std::time::Duration;

use jiff::Timestamp;
use serde::Deserialize;

use super::{ContainerStatus, Metadata, PodJson, typed_objects};
use crate::common::time::between;

/// The copies of one static pod form a component of this kind.
pub const STATIC_POD: &str = "static pod";

/// A container that waits for one of these reasons will not start by itself.
const STUCK_REASONS: [&str; 8] = [
    "CrashLoopBackOff",
    "ImagePullBackOff",
    "ErrImagePull",
    "ErrImageNeverPull",
    "InvalidImageName",
    "CreateContainerConfigError",
    "CreateContainerError",
    "RunContainerError",
];

/// The kubelet treats a container as still crashing if it exits sooner than this.
const STABLE_RUN: Duration = Duration::from_secs(600);

/// Names a workload or a static pod of kube-system, such as `Deployment coredns`.
pub fn system_component_name(kind: &str, name: &str) -> String {
    format!("{kind} {name}")
}

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(from = "PodJson")]
pub struct SystemPod {
    /// Only the name, the resource version and the time of creation.
    pub metadata: Metadata,
    /// `None` for a pod that has finished, or that nothing keeps running, such as a Job's.
    pub component: Option<Box<str>>,
    pub node: Box<str>,
    pub is_static: bool,
    /// Of its first container, if it is a static pod.
    pub static_image: Option<Box<str>>,
    pub of_daemon_set: bool,
    pub ready: bool,
    /// Whether this process has ever seen the pod ready. If not, the pod is still starting.
    pub was_ready: bool,
    pub terminating: bool,
    #[serde(skip)]
    pub stuck_reason: Option<&'static str>,
    /// Whether a container keeps restarting. Such a pod may be ready between two crashes.
    pub crashes: bool,
    /// When this process first saw the pod, by its own clock.
    pub first_seen: Timestamp,
}

impl SystemPod {
    /// Copies the facts that only an `earlier` copy knows, unless that was another pod of the same name.
    pub fn inherit_from(&mut self, earlier: &Self) {
        if self.metadata.creation_timestamp == earlier.metadata.creation_timestamp {
            self.first_seen = earlier.first_seen;
            self.was_ready |= earlier.was_ready;
        }
    }
}

impl ContainerStatus {
    fn stuck_reason(&self) -> Option<&'static str> {
        let reason = self.state.waiting.as_ref()?.reason.as_str();
        STUCK_REASONS.into_iter().find(|known| *known == reason)
    }

    fn keeps_crashing(&self) -> bool {
        let last_run = self.last_state.terminated.as_ref();
        let times = last_run.and_then(|run| run.started_at.zip(run.finished_at));
        self.restart_count > 1 && times.is_some_and(|(from, to)| between(from, to) < STABLE_RUN)
    }
}

fn is_static(pod: &Metadata) -> bool {
    pod.annotation("kubernetes.io/config.mirror").is_some()
        || match pod.owner_references.first() {
            Some(owner) => owner.kind == "Node",
            None => pod.label("tier") == Some("control-plane"),
        }
}

fn component_name(pod: &Metadata, node: &str) -> Option<String> {
    if is_static(pod) {
        // The kubelet adds its node's name to the name in the manifest.
        let name = pod.name.strip_suffix(node).and_then(|name| name.strip_suffix('-'));
        let name = name.or(pod.label("component")).unwrap_or(&pod.name);
        return Some(system_component_name(STATIC_POD, name));
    }
    let (kind, name) = pod.owner_references.first()?.workload()?;
    Some(system_component_name(&format!("{kind:?}"), name))
}

impl From<PodJson> for SystemPod {
    fn from(PodJson { metadata, spec, status }: PodJson) -> Self {
        let component = component_name(&metadata, &spec.node_name);
        let ready = status.conditions.is_true("Ready");
        let first = spec.containers.first().filter(|_| is_static(&metadata));
        Self {
            component: component.filter(|_| status.is_unfinished()).map(Into::into),
            static_image: first.map(|container| container.image.as_str().into()),
            node: spec.node_name.into(),
            is_static: is_static(&metadata),
            of_daemon_set: metadata.owner_references.iter().any(|owner| owner.kind == "DaemonSet"),
            ready,
            was_ready: ready,
            terminating: metadata.deletion_timestamp.is_some(),
            stuck_reason: status.containers().find_map(ContainerStatus::stuck_reason),
            crashes: status.containers().any(ContainerStatus::keeps_crashing),
            first_seen: Timestamp::UNIX_EPOCH,
            metadata: Metadata {
                name: metadata.name,
                resource_version: metadata.resource_version,
                creation_timestamp: metadata.creation_timestamp,
                ..Metadata::default()
            },
        }
    }
}

typed_objects!(SystemPod);
