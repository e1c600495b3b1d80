//! Where objects live in the API, and the permissions on them.

use std::borrow::Cow;

use k8s_openapi::api::{apps, authorization, coordination, core};

use super::{KEY_SECRET, OWN_NAMESPACE, OWNER_LABEL};

/// The objects of one kind, or those of them in a namespace, with a name, or matching selectors.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Collection {
    pub group: Cow<'static, str>,
    /// The plural name, as URLs and RBAC spell it. Empty if it has to be found by discovery.
    pub resource: Cow<'static, str>,
    pub namespace: Option<String>,
    pub name: Option<String>,
    pub labels: Option<String>,
    pub fields: Option<String>,
    pub version: Cow<'static, str>,
    pub kind: Cow<'static, str>,
}

impl Collection {
    pub const NAMESPACES: Self = Self::built_in::<core::v1::Namespace>();
    pub const NODES: Self = Self::built_in::<core::v1::Node>();
    pub const PODS: Self = Self::built_in::<core::v1::Pod>();
    pub const EVENTS: Self = Self::built_in::<core::v1::Event>();
    pub const CONFIG_MAPS: Self = Self::built_in::<core::v1::ConfigMap>();
    pub const SECRETS: Self = Self::built_in::<core::v1::Secret>();
    pub const LEASES: Self = Self::built_in::<coordination::v1::Lease>();
    pub const DEPLOYMENTS: Self = Self::built_in::<apps::v1::Deployment>();
    pub const REPLICA_SETS: Self = Self::built_in::<apps::v1::ReplicaSet>();
    pub const STATEFUL_SETS: Self = Self::built_in::<apps::v1::StatefulSet>();
    pub const DAEMON_SETS: Self = Self::built_in::<apps::v1::DaemonSet>();
    pub const REVISIONS: Self = Self::built_in::<apps::v1::ControllerRevision>();
    pub const ACCESS_REVIEWS: Self = Self::built_in::<authorization::v1::SelfSubjectAccessReview>();

    /// Every resource, as RBAC spells that.
    pub const EVERYTHING: Self = Self::new(["*", "*", "*", "*"]);

    pub const fn built_in<K: k8s_openapi::Resource>() -> Self {
        Self::new([K::GROUP, K::VERSION, K::KIND, K::URL_PATH_SEGMENT])
    }

    pub const fn new([group, version, kind, resource]: [&'static str; 4]) -> Self {
        Self {
            group: Cow::Borrowed(group),
            resource: Cow::Borrowed(resource),
            namespace: None,
            name: None,
            labels: None,
            fields: None,
            version: Cow::Borrowed(version),
            kind: Cow::Borrowed(kind),
        }
    }

    pub fn within(self, namespace: &str) -> Self {
        Self { namespace: non_empty(namespace), ..self }
    }

    pub fn named(self, name: &str) -> Self {
        Self { name: non_empty(name), ..self }
    }

    pub fn labelled(self, selector: &str) -> Self {
        Self { labels: non_empty(selector), ..self }
    }

    pub fn with_field(self, field: &str, value: &str) -> Self {
        Self { fields: Some(format!("{field}={value}")), ..self }
    }

    /// All of its kind in its namespace.
    pub fn unfiltered(&self) -> Self {
        Self { name: None, labels: None, fields: None, ..self.clone() }
    }

    /// Only the objects that upheaval created.
    pub fn managed_by_us(self) -> Self {
        self.labelled(&format!("{}={}", OWNER_LABEL.0, OWNER_LABEL.1))
    }

    pub fn api_resource(&self) -> kube::core::ApiResource {
        let kind = kube::core::GroupVersionKind::gvk(&self.group, &self.version, &self.kind);
        kube::core::ApiResource::from_gvk_with_plural(&kind, &self.resource)
    }

    pub fn api_version(&self) -> String {
        self.api_resource().api_version
    }

    /// The resource and its namespace, such as `pods in kube-system`. Inventories store this.
    pub fn scope(&self) -> String {
        format!("{}{}", self.resource, self.namespace_suffix())
    }

    /// One of its objects, as `kubectl` would name it.
    pub fn describe(&self, name: &str) -> String {
        let what = if self.resource.is_empty() { &self.kind } else { &self.resource };
        format!("{what}/{name}{}", self.namespace_suffix())
    }

    fn namespace_suffix(&self) -> String {
        self.namespace.as_ref().map(|namespace| format!(" in {namespace}")).unwrap_or_default()
    }
}

fn non_empty(text: &str) -> Option<String> {
    (!text.is_empty()).then(|| text.to_owned())
}

/// What RBAC has to allow.
#[derive(Debug, Clone)]
pub struct Permission {
    pub verbs: Vec<&'static str>,
    pub collection: Collection,
    pub subresource: &'static str,
    /// For an optional permission, what is lost without it.
    pub if_missing: Option<&'static str>,
}

impl Permission {
    pub fn new(verbs: &[&'static str], collection: Collection) -> Self {
        Self { verbs: verbs.to_vec(), collection, subresource: "", if_missing: None }
    }

    /// RBAC cannot limit `create` to a name.
    pub fn for_the_hash_key() -> [Self; 2] {
        let secrets = Collection::SECRETS.within(OWN_NAMESPACE);
        [
            Self::new(&["create"], secrets.clone()),
            Self::new(&["get", "delete"], secrets.named(KEY_SECRET)),
        ]
    }
}
