//! The keys of `upgrade.patch`.

use schemars::JsonSchema;
use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize, Serializer};
use serde_json::Value;

use super::paths::leaf_values;
use crate::cluster::objects::ObjectReference;
use crate::common::redact;
use crate::config::{
    AnyObjectName, ApiVersionName, As, DnsLabel, Field, KeyError, KindName, digest,
};
use crate::journal::REQUEST_ANNOTATION;
use crate::targets::track::reference_with_defaults;

#[derive(Debug, Clone, Deserialize, JsonSchema)]
pub struct PatchSettings {
    /// The object to patch.
    object: ObjectSettings,
    /// The merge patch, in which null removes a field.
    #[serde(rename = "merge")]
    #[schemars(with = "serde_json::Map<String, Value>")]
    _merge: IgnoredAny,
}

#[derive(Debug, Clone, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct ObjectSettings {
    /// If left out: apps/v1 for a workload, and v1 for any other kind.
    #[serde(default, with = "As::<Option<ApiVersionName>>")]
    api_version: Option<String>,
    /// Any kind that the cluster serves, other than Secret.
    #[serde(with = "As::<KindName>")]
    kind: String,
    /// Required, unless the kind has no namespaces.
    #[serde(default, with = "As::<Option<DnsLabel>>")]
    namespace: Option<String>,
    /// The object's name.
    #[serde(with = "As::<AnyObjectName>")]
    name: String,
}

/// The settings once they are validated.
#[derive(Debug, Clone, Default, Serialize)]
pub struct ObjectPatch {
    pub object: ObjectReference,
    #[serde(serialize_with = "serialize_as_digest")]
    pub merge: Value,
}

fn serialize_as_digest<S: Serializer>(merge: &Value, to: S) -> Result<S::Ok, S::Error> {
    digest(&merge.to_string()).serialize(to)
}

/// Whether a rollback could restore this path.
fn is_restorable_path(path: &[&str]) -> bool {
    match path {
        ["metadata", "annotations", key] => *key != REQUEST_ANNOTATION,
        ["metadata", "labels", _] => true,
        [] | ["metadata" | "status" | "apiVersion" | "kind", ..] => false,
        _ => true,
    }
}

impl PatchSettings {
    pub fn validate(&self, section: &Field) -> Result<ObjectPatch, KeyError> {
        let ObjectSettings { api_version, kind, namespace, name } = &self.object;
        let object = reference_with_defaults(api_version, kind, namespace, name);
        let field = section.key("merge");
        if object.api_version == "v1" && object.kind == "Secret" {
            let cause = "a Secret's old values would be copied out of its namespace";
            return Err(section.key("object").refuse(cause, "change it with `upgrade.command`"));
        }
        if object.workload_kind().is_some() && object.namespace.is_empty() {
            return Err(section.key("object").refuse("`namespace` is missing", "add it"));
        }
        let example = "write it like {spec: {version: \"2\"}}";
        if field.entries().ok_or_else(|| field.type_error("a mapping", example))?.is_empty() {
            return Err(field.refuse("the patch is empty", example));
        }
        let merge = field.to_json()?;
        redact::remember_named_secrets(&merge);
        if let Some((path, _)) =
            leaf_values(&merge).iter().find(|(path, _)| !is_restorable_path(path))
        {
            let fix = "patch the object's spec or data, or single labels and annotations";
            return Err(
                field.refuse(format!("{} cannot be patched and restored", path.join(".")), fix)
            );
        }
        Ok(ObjectPatch { object, merge })
    }
}
