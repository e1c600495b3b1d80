//! Which objects are recorded, and which of their fields. The rest changes by itself.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::cluster::objects::OWNER_LABEL;
use crate::config::{AnyObjectName, As, DnsLabel, KindName, unordered};

/// The cluster-wide kinds that upgrades change.
const CLUSTER_WIDE: [(&str, &str); 5] = [
    ("apiextensions.k8s.io", "CustomResourceDefinition"),
    ("admissionregistration.k8s.io", "MutatingWebhookConfiguration"),
    ("admissionregistration.k8s.io", "ValidatingWebhookConfiguration"),
    ("apiregistration.k8s.io", "APIService"),
    ("rbac.authorization.k8s.io", "ClusterRole"),
];

/// An empty kind stands for the whole group.
const CHANGE_BY_THEMSELVES: [(&str, &str); 10] = [
    ("", "Event"),
    ("", "Pod"),
    ("", "Endpoints"),
    ("events.k8s.io", ""),
    ("coordination.k8s.io", ""),
    ("discovery.k8s.io", ""),
    ("metrics.k8s.io", ""),
    ("storage.k8s.io", "CSIStorageCapacity"),
    ("packages.operators.coreos.com", ""),
    ("cilium.io", "CiliumEndpoint"),
];

/// The starts of the annotations that controllers and tools keep for themselves.
const BOOKKEEPING: [&str; 9] = [
    "upheaval.dev/",
    "deployment.kubernetes.io/",
    "deprecated.daemonset.template.generation",
    "kubectl.kubernetes.io/",
    "kubernetes.io/change-cause",
    "autoscaling.alpha.kubernetes.io/",
    "pv.kubernetes.io/",
    "volume.kubernetes.io/",
    "volume.beta.kubernetes.io/",
];

#[derive(Debug, Deserialize, Serialize, JsonSchema)]
pub struct RecordScope {
    /// Every object in these is compared.
    #[serde(with = "As::<Vec<DnsLabel>>")]
    pub namespaces: Vec<String>,
    /// Objects that may change or go.
    #[serde(default, serialize_with = "unordered")]
    ignore: Vec<IgnoredObjects>,
}

#[derive(Debug, Deserialize, JsonSchema, derive_more::Display)]
#[display("{kind}/{}/{}", namespace.as_deref().unwrap_or("*"), name.as_deref().unwrap_or("*"))]
struct IgnoredObjects {
    /// Their kind.
    #[serde(with = "As::<KindName>")]
    kind: String,
    /// If left out: in any namespace.
    #[serde(default, with = "As::<Option<DnsLabel>>")]
    namespace: Option<String>,
    /// If left out: all of that kind.
    #[serde(default, with = "As::<Option<AnyObjectName>>")]
    name: Option<String>,
}

impl RecordScope {
    /// With no `name`, whether all of that kind are.
    pub fn ignores(&self, kind: &str, namespace: &str, name: Option<&str>) -> bool {
        self.ignore.iter().any(|rule| {
            rule.kind == kind
                && rule.namespace.as_ref().is_none_or(|ignored| ignored == namespace)
                && rule.name.as_ref().is_none_or(|ignored| Some(ignored.as_str()) == name)
        })
    }

    /// Whether a record would be short of something without this `GROUP/VERSION`.
    pub fn needs_api(&self, api_version: &str) -> bool {
        let group = api_version.split_once('/').map_or("", |parts| parts.0);
        !CHANGE_BY_THEMSELVES.contains(&(group, ""))
            && !self.ignores("APIService", "", Some(&api_service_name(api_version)))
    }

    /// Where a kind is listed. An empty name stands for the whole cluster.
    pub fn namespaces_to_list(&self, group: &str, kind: &str, namespaced: bool) -> Vec<&str> {
        let changes = [kind, ""].iter().any(|kind| CHANGE_BY_THEMSELVES.contains(&(group, kind)));
        let mut places = match namespaced {
            true if !changes => Vec::from_iter(self.namespaces.iter().map(String::as_str)),
            false if CLUSTER_WIDE.contains(&(group, kind)) => vec![""],
            _ => Vec::new(),
        };
        places.retain(|namespace| !self.ignores(kind, namespace, None));
        places
    }
}

pub fn api_service_name(api_version: &str) -> String {
    Vec::from_iter(api_version.rsplit('/')).join(".")
}

/// Whether a controller or a tool makes and removes this object as it sees fit.
pub fn is_ephemeral(object: &Value) -> bool {
    let metadata = &object["metadata"];
    let mut owners = metadata["ownerReferences"].as_array().into_iter().flatten();
    // OpenShift renews the token in each service account's pull Secret about every half hour.
    let is_pull_secret = object["type"] == "kubernetes.io/dockercfg";
    owners.any(|owner| owner["controller"] == true || is_pull_secret)
        || metadata["labels"]["owner"] == "helm"
        || metadata["labels"][OWNER_LABEL.0] == OWNER_LABEL.1
        || metadata["annotations"]["helm.sh/hook"].is_string()
        || metadata["annotations"]["control-plane.alpha.kubernetes.io/leader"].is_string()
        || object["spec"]["ttlSecondsAfterFinished"].is_number()
}

/// Leaves what someone has put in the object.
pub fn strip_bookkeeping(object: &mut Value) {
    let stored_versions = object["status"].get("storedVersions").cloned();
    let mut retain = |pointer: &str, keep: &dyn Fn(&str, &Value) -> bool| {
        if let Some(Value::Object(fields)) = object.pointer_mut(pointer) {
            fields.retain(|key, value| keep(key, value));
        }
    };
    let is_empty = |value: &Value| {
        value.is_null() || value.as_object().is_some_and(|fields| fields.is_empty())
    };
    for metadata in ["/metadata", "/spec/template/metadata"] {
        retain(&format!("{metadata}/annotations"), &|key, _| {
            !BOOKKEEPING.iter().any(|prefix| key.starts_with(prefix))
        });
        retain(metadata, &|key, value| matches!(key, "labels" | "annotations") && !is_empty(value));
    }
    retain("", &|key, value| !matches!(key, "apiVersion" | "kind" | "status") && !is_empty(value));
    if let (Some(versions), Value::Object(fields)) = (stored_versions, object) {
        fields.insert("storedVersions".to_owned(), versions);
    }
}
