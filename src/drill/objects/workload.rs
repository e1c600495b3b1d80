use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::Value;

use super::{Conditions, Meta, PodSpec, message, nullable};

/// A Deployment, a StatefulSet or a DaemonSet.
#[derive(Debug, Clone, Default, Deserialize)]
#[serde(from = "WireController")]
pub struct Controller {
    pub metadata: Meta,
    pub spec: ControllerSpec,
    pub status: ControllerStatus,
    /// The field managers that own each container's image.
    pub image_managers: BTreeMap<String, Vec<String>>,
}

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ControllerSpec {
    pub replicas: Option<u32>,
    pub paused: bool,
    pub min_ready_seconds: u32,
    pub progress_deadline_seconds: Option<u32>,
    pub selector: Selector,
    pub template: Template,
    #[serde(alias = "updateStrategy")]
    pub strategy: Strategy,
}

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default)]
pub struct Template {
    pub spec: PodSpec,
}

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Strategy {
    #[serde(rename = "type")]
    pub kind: String,
    #[serde(deserialize_with = "nullable")]
    pub rolling_update: RollingUpdate,
}

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct RollingUpdate {
    pub partition: u32,
    /// A count or a percentage.
    pub max_unavailable: Value,
}

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ControllerStatus {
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

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Selector {
    #[serde(deserialize_with = "nullable")]
    match_labels: BTreeMap<String, String>,
    #[serde(deserialize_with = "nullable")]
    match_expressions: Vec<Requirement>,
}

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default)]
struct Requirement {
    key: String,
    operator: String,
    #[serde(deserialize_with = "nullable")]
    values: Vec<String>,
}

impl Selector {
    /// As the `labelSelector` parameter spells it.
    pub fn query(&self) -> String {
        let labels = self.match_labels.iter().map(|(key, value)| format!("{key}={value}"));
        let expressions = self.match_expressions.iter().map(
            |Requirement { key, operator, values }| match operator.as_str() {
                "Exists" => key.clone(),
                "DoesNotExist" => format!("!{key}"),
                set => format!("{key} {} ({})", set.to_lowercase(), values.join(",")),
            },
        );
        labels.chain(expressions).collect::<Vec<_>>().join(",")
    }
}

/// An Event in which a controller says why it could not make a pod.
#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct FailedCreate {
    pub metadata: Meta,
    pub involved_object: Meta,
    #[serde(deserialize_with = "message")]
    pub message: String,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct WireController {
    metadata: ManagedMeta,
    spec: ControllerSpec,
    status: ControllerStatus,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct ManagedMeta {
    #[serde(flatten)]
    meta: Meta,
    #[serde(deserialize_with = "nullable")]
    managed_fields: Vec<ManagedFields>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct ManagedFields {
    manager: String,
    fields_v1: Value,
}

/// Where a container's image may stand in a `managedFields` entry, as JSON pointers to its parent.
pub fn container_fields(container: &str) -> [String; 2] {
    ["containers", "initContainers"]
        .map(|list| format!(r#"/f:spec/f:template/f:spec/f:{list}/k:{{"name":"{container}"}}"#))
}

impl From<WireController> for Controller {
    fn from(WireController { metadata, spec, status }: WireController) -> Self {
        let managers_of = |container: String| {
            let paths = container_fields(&container);
            let owners = metadata.managed_fields.iter().filter(|fields| {
                let mut containers = paths.iter().filter_map(|it| fields.fields_v1.pointer(it));
                containers.any(|it| it.get("f:image").is_some())
            });
            (container, owners.map(|fields| fields.manager.clone()).collect())
        };
        let image_managers = spec.template.spec.images().into_keys().map(managers_of).collect();
        Self { metadata: metadata.meta, spec, status, image_managers }
    }
}
