//! The objects that upheaval keeps in a cluster, and the names that it marks them with.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::Deserialize;
use serde_json::{Value, json};

use super::{Metadata, lenient_time, nullable, typed_objects};

/// Holds the lease and the checkpoint, so that any two drills on a cluster find each other.
pub const OWN_NAMESPACE: &str = "upheaval";
pub const CANARY_NAMESPACE: &str = "upheaval-canaries";
/// The API server records the fields that we set under this name.
pub const FIELD_MANAGER: &str = "upheaval";
/// On the namespace kube-system of a lab. It says what is real there.
pub const LAB_ANNOTATION: &str = "upheaval.dev/lab";
/// On a pod that runs a fault's script without a boot ID, so that it can only look at its node.
pub const LOOK_LABEL: &str = "upheaval.dev/look";
pub const OWNER_LABEL: (&str, &str) = ("app.kubernetes.io/managed-by", "upheaval");

pub const CHECKPOINT_MAP: &str = "upheaval-checkpoint";
/// Holds the key with which the check `restored` hashes what it records.
pub const KEY_SECRET: &str = "upheaval-hash-key";
/// Holds the values that a patch replaces.
pub const OLD_VALUES_SECRET: &str = "upheaval-old-values";
/// The ConfigMap that `pause`, `unpause` and `abort` write.
pub const CONTROL_MAP: &str = "upheaval-control";
/// The keys of that ConfigMap. Each holds a run's UID, so a stale key cannot affect a later run.
pub const PAUSE_KEY: &str = "pause";
pub const ABORT_KEY: &str = "abort";

/// The field manager of a patch has the request's record after a colon.
pub fn is_our_manager(name: &str) -> bool {
    name.split(':').next() == Some(FIELD_MANAGER)
}

/// The metadata of an object that we create, labelled so that `cleanup` finds it.
pub fn our_metadata(name: &str) -> Value {
    json!({"name": name, "labels": {OWNER_LABEL.0: OWNER_LABEL.1}})
}

typed_objects!(ConfigMap, Lease);

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default)]
pub struct ConfigMap {
    pub metadata: Metadata,
    #[serde(deserialize_with = "nullable")]
    pub data: BTreeMap<String, String>,
}

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default)]
pub struct Lease {
    pub metadata: Metadata,
    pub spec: LeaseSpec,
}

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct LeaseSpec {
    #[serde(deserialize_with = "nullable")]
    pub holder_identity: String,
    pub lease_duration_seconds: Option<u32>,
    #[serde(deserialize_with = "lenient_time")]
    pub renew_time: Option<Timestamp>,
}

pub fn our_config_map(name: &str, data: Value) -> Value {
    json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": our_metadata(name), "data": data})
}
