//! The little that this check keeps of each workload and autoscaler in the cluster.

use std::mem::take;

use serde::Deserialize;
use serde_json::Value;

use crate::cluster::objects::{
    FieldManager, Metadata, UpdateStrategy, WorkloadStatus, stable_hash, typed_objects,
};

#[derive(Debug, Clone, Deserialize)]
#[serde(try_from = "Value")]
pub struct WorkloadSample {
    /// Without labels and annotations.
    pub metadata: Metadata,
    pub template: u64,
    /// A DaemonSet has none.
    pub replicas: Option<u32>,
    /// Who set them. `None` if they are the server's default.
    pub scaled_by: Option<Scaler>,
    /// How many pods its strategy lets a rollout take away.
    pub max_unavailable: u32,
    pub rolls_out_unaided: bool,
    /// Whether its controller has seen this generation.
    pub is_status_current: bool,
    /// The revision that its controller is rolling out. A DaemonSet does not say.
    pub revision: String,
    pub wanted_pods: u32,
    pub pods: u32,
    pub updated_pods: u32,
}

#[derive(Debug, Clone)]
pub struct Scaler {
    pub manager: String,
    pub is_by_subresource: bool,
}

#[derive(Debug, Clone, Deserialize)]
#[serde(try_from = "Value")]
pub struct Autoscaler {
    pub metadata: Metadata,
    /// As `KIND/NAMESPACE/NAME`.
    pub target: String,
    pub min: u32,
    pub max: u32,
}

typed_objects!(WorkloadSample, Autoscaler);

fn count(value: &Value) -> Option<u32> {
    value.as_u64()?.try_into().ok()
}

fn identity(object: &Value) -> serde_json::Result<Metadata> {
    let Metadata { name, namespace, uid, resource_version, generation, .. } =
        Metadata::deserialize(&object["metadata"])?;
    Ok(Metadata { name, namespace, uid, resource_version, generation, ..Metadata::default() })
}

/// The latest of the managers that own `spec.replicas`.
fn scaler(object: &Value) -> Option<Scaler> {
    let owners = FieldManager::all_in(object)
        .filter(|manager| manager.fields["f:spec"].get("f:replicas").is_some());
    let latest = owners.max_by_key(|manager| manager.time)?;
    Some(Scaler {
        manager: latest.name.to_owned(),
        is_by_subresource: latest.subresource == "scale",
    })
}

impl TryFrom<Value> for WorkloadSample {
    type Error = serde_json::Error;

    fn try_from(mut object: Value) -> serde_json::Result<Self> {
        // One release of the API server writes this null, and the next leaves it out.
        if let Some(Value::Object(metadata)) = object.pointer_mut("/spec/template/metadata") {
            metadata.remove("creationTimestamp");
        }
        let metadata = identity(&object)?;
        let spec = &object["spec"];
        let mut status =
            Option::<WorkloadStatus>::deserialize(&object["status"])?.unwrap_or_default();
        let strategy = spec.get("strategy").or(spec.get("updateStrategy"));
        let strategy = strategy.map(UpdateStrategy::deserialize).transpose()?.unwrap_or_default();
        let replicas = count(&spec["replicas"]);
        let wanted_pods = replicas.unwrap_or(status.desired_number_scheduled);
        let deployment_revision =
            object["metadata"]["annotations"]["deployment.kubernetes.io/revision"].as_str();
        Ok(Self {
            template: stable_hash(&spec["template"].to_string()),
            scaled_by: scaler(&object),
            max_unavailable: match spec.get("updateStrategy") {
                Some(_) => strategy.max_unavailable(wanted_pods).max(1),
                None if strategy.recreates() => wanted_pods,
                None => strategy.max_unavailable(wanted_pods),
            },
            rolls_out_unaided: strategy.rolls_out_unaided() && spec["paused"] != true,
            is_status_current: status.observed_generation >= metadata.generation,
            revision: deployment_revision
                .map_or_else(|| take(&mut status.update_revision), str::to_owned),
            pods: status.replicas,
            updated_pods: status.updated_replicas,
            metadata,
            replicas,
            wanted_pods,
        })
    }
}

impl TryFrom<Value> for Autoscaler {
    type Error = serde_json::Error;

    fn try_from(object: Value) -> serde_json::Result<Self> {
        let metadata = identity(&object)?;
        let spec = &object["spec"];
        let [kind, name] = ["kind", "name"]
            .map(|field| spec["scaleTargetRef"][field].as_str().unwrap_or_default());
        Ok(Self {
            target: format!("{kind}/{}/{name}", metadata.namespace),
            min: count(&spec["minReplicas"]).unwrap_or(1),
            max: count(&spec["maxReplicas"]).unwrap_or(u32::MAX),
            metadata,
        })
    }
}
