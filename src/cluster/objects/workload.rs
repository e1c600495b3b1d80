//! The fields of Deployments, StatefulSets and DaemonSets that a drill reads.

use std::collections::BTreeMap;
use std::sync::OnceLock;

use derive_more::Display;
use schemars::JsonSchema;
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::Value;
use sha2::{Digest, Sha256};

use super::{
    Collection, Conditions, Metadata, MetadataWithManagers, OwnerReference, Pod, PodSpec,
    TemplateFields, nullable, typed_objects,
};
use crate::common::redact::{self, Redacted};

/// A Deployment, a StatefulSet or a DaemonSet.
#[derive(Debug, Clone, Default, Deserialize)]
#[serde(from = "WorkloadJson")]
pub struct WorkloadObject {
    pub metadata: Metadata,
    pub spec: WorkloadSpec,
    pub status: WorkloadStatus,
    /// The field managers that own each container's image.
    pub image_managers: BTreeMap<String, Vec<String>>,
    template_fields: OnceLock<TemplateFields>,
}

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct WorkloadSpec {
    pub replicas: Option<u32>,
    pub paused: bool,
    pub min_ready_seconds: u32,
    pub progress_deadline_seconds: Option<u32>,
    #[serde(deserialize_with = "selector_text")]
    pub selector: String,
    pub template: PodTemplate,
    #[serde(alias = "updateStrategy")]
    pub strategy: UpdateStrategy,
}

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(try_from = "Value")]
pub struct PodTemplate {
    pub spec: PodSpec,
    /// A hash of the whole template.
    pub hash: String,
}

impl TryFrom<Value> for PodTemplate {
    type Error = serde_json::Error;

    fn try_from(template: Value) -> serde_json::Result<Self> {
        // A pod that cannot log in often quotes the password that it was given.
        let lists = ["containers", "initContainers"].map(|list| template["spec"][list].as_array());
        for container in lists.into_iter().flatten().flatten() {
            redact::remember_container(container);
        }
        let hash = format!("{:.16x}", Sha256::digest(template.to_string()));
        Ok(Self { spec: nullable(&template["spec"])?, hash })
    }
}

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct UpdateStrategy {
    #[serde(rename = "type")]
    pub kind: String,
    #[serde(deserialize_with = "nullable")]
    pub rolling_update: RollingUpdate,
}

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct RollingUpdate {
    pub partition: u32,
    /// Each of these two is a count or a percentage.
    pub max_unavailable: Value,
    pub max_surge: Value,
}

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct WorkloadStatus {
    pub observed_generation: i64,
    #[serde(alias = "currentNumberScheduled")]
    pub replicas: u32,
    pub ready_replicas: u32,
    #[serde(alias = "updatedNumberScheduled")]
    pub updated_replicas: u32,
    #[serde(alias = "numberAvailable")]
    pub available_replicas: u32,
    pub desired_number_scheduled: u32,
    pub current_revision: String,
    pub update_revision: String,
    pub conditions: Conditions,
}

/// An Event in which a controller says why it could not make a pod.
#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct FailedCreateEvent {
    pub metadata: Metadata,
    pub involved_object: Metadata,
    pub message: Redacted,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct WorkloadJson {
    metadata: MetadataWithManagers,
    spec: WorkloadSpec,
    status: WorkloadStatus,
}

/// JSON pointers to the two places where a `managedFields` entry may list this container.
pub fn container_pointers(container: &str) -> [String; 2] {
    ["containers", "initContainers"]
        .map(|list| format!(r#"/f:spec/f:template/f:spec/f:{list}/k:{{"name":"{container}"}}"#))
}

impl From<WorkloadJson> for WorkloadObject {
    fn from(WorkloadJson { metadata, spec, status }: WorkloadJson) -> Self {
        let with_managers = |container: String| {
            let paths = container_pointers(&container);
            let owners = metadata.managed_fields.iter().filter(|fields| {
                let mut containers = paths.iter().filter_map(|path| fields.fields_v1.pointer(path));
                containers.any(|container| container.get("f:image").is_some())
            });
            (container, owners.map(|fields| fields.manager.clone()).collect())
        };
        let image_managers = spec.template.spec.images().into_keys().map(with_managers).collect();
        Self {
            metadata: metadata.meta,
            spec,
            status,
            image_managers,
            template_fields: OnceLock::new(),
        }
    }
}

impl WorkloadObject {
    pub fn desired_pods(&self, kind: WorkloadKind) -> u32 {
        match kind {
            WorkloadKind::DaemonSet => self.status.desired_number_scheduled,
            _ => self.spec.replicas.unwrap_or(1),
        }
    }

    /// Empty unless its source keeps the whole object. Few drills need this, so it is worked out on demand.
    pub fn template_fields(&self) -> &TemplateFields {
        self.template_fields.get_or_init(|| {
            let json = self.metadata.json.as_deref().unwrap_or_default();
            TemplateFields::from_workload(&serde_json::from_str(json).unwrap_or_default())
        })
    }

    /// Whether its controller has seen the latest change.
    pub fn status_is_current(&self) -> bool {
        self.status.observed_generation >= self.metadata.generation
    }
}

typed_objects!(WorkloadObject, FailedCreateEvent);

#[derive(
    Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema,
)]
pub enum WorkloadKind {
    Deployment,
    StatefulSet,
    DaemonSet,
}

impl WorkloadKind {
    pub const ALL: [Self; 3] = [Self::Deployment, Self::StatefulSet, Self::DaemonSet];

    pub fn collection(self) -> Collection {
        match self {
            Self::Deployment => Collection::DEPLOYMENTS,
            Self::StatefulSet => Collection::STATEFUL_SETS,
            Self::DaemonSet => Collection::DAEMON_SETS,
        }
    }
}

impl UpdateStrategy {
    pub fn recreates(&self) -> bool {
        self.kind == "Recreate"
    }

    /// How many of a Deployment's `replicas` may be away while it still counts as available.
    pub fn max_unavailable(&self, replicas: u32) -> u32 {
        if self.recreates() {
            return 0;
        }
        let limit = &self.rolling_update.max_unavailable;
        let percent = limit.as_str().and_then(|text| text.strip_suffix('%')?.parse::<u32>().ok());
        let share = percent.map(|percent| replicas.saturating_mul(percent) / 100);
        let count = share.or(limit.as_u64().and_then(|count| count.try_into().ok())).unwrap_or(0);
        // With no surge either, the controller lets one pod go, or it could never roll.
        let surge = &self.rolling_update.max_surge;
        count.max(u32::from(*surge == 0 || *surge == "0%"))
    }

    /// Whether the controller gives every pod a new template without anyone's help.
    pub fn rolls_out_unaided(&self) -> bool {
        self.kind != "OnDelete" && self.rolling_update.partition == 0
    }
}

impl Pod {
    /// Its Deployment, StatefulSet or DaemonSet.
    pub fn workload_id(&self) -> Option<WorkloadId> {
        let (kind, name) = self.summary.owner.workload()?;
        Some(WorkloadId { kind, namespace: self.metadata.namespace.clone(), name: name.to_owned() })
    }
}

impl OwnerReference {
    /// The kind and the name of the workload that a pod with this owner belongs to.
    pub fn workload(&self) -> Option<(WorkloadKind, &str)> {
        match self.kind.as_str() {
            "ReplicaSet" => Some((WorkloadKind::Deployment, self.name.rsplit_once('-')?.0)),
            "StatefulSet" => Some((WorkloadKind::StatefulSet, &self.name)),
            "DaemonSet" => Some((WorkloadKind::DaemonSet, &self.name)),
            _ => None,
        }
    }
}

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, Display)]
#[display("{kind:?}/{namespace}/{name}")]
pub struct WorkloadId {
    pub kind: WorkloadKind,
    pub namespace: String,
    pub name: String,
}

impl WorkloadId {
    pub fn collection(&self) -> Collection {
        self.kind.collection().within(&self.namespace).named(&self.name)
    }
}

/// A label selector, as the `labelSelector` parameter spells it.
fn selector_text<'de, D: Deserializer<'de>>(from: D) -> Result<String, D::Error> {
    let selector: k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector = nullable(from)?;
    Ok(kube::core::Selector::try_from(selector).map_err(serde::de::Error::custom)?.to_string())
}
