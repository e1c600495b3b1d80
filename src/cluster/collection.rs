//! Where objects live in the API, and the calls on them.

use http::Method;
use serde_json::{Value, json};

use super::{Call, HOME, OWNER_LABEL, checkpoint, control};
use crate::{
    config::WorkloadKind,
    drill::{objects::Meta, snapshot::Source, target::FIELD_MANAGER},
};

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Collection {
    pub group: &'static str,
    pub resource: &'static str,
    pub namespace: Option<String>,
    /// Narrows a list to one object.
    pub name: Option<String>,
    labels: Option<String>,
    fields: Option<String>,
}

const fn everywhere(group: &'static str, resource: &'static str) -> Collection {
    Collection { group, resource, namespace: None, name: None, labels: None, fields: None }
}

impl Collection {
    pub const NAMESPACES: Self = everywhere("", "namespaces");
    pub const NODES: Self = everywhere("", "nodes");
    pub const PODS: Self = everywhere("", "pods");
    pub const EVENTS: Self = everywhere("", "events");
    pub const CONFIG_MAPS: Self = everywhere("", "configmaps");
    pub const LEASES: Self = everywhere("coordination.k8s.io", "leases");
    pub const DEPLOYMENTS: Self = everywhere("apps", "deployments");
    pub const REPLICA_SETS: Self = everywhere("apps", "replicasets");
    pub const STATEFUL_SETS: Self = everywhere("apps", "statefulsets");
    pub const DAEMON_SETS: Self = everywhere("apps", "daemonsets");
    pub const REVISIONS: Self = everywhere("apps", "controllerrevisions");
    pub const VERSIONS: Self = everywhere("config.openshift.io", "clusterversions");
    pub const OPERATORS: Self = everywhere("config.openshift.io", "clusteroperators");
    pub const ACCESS_REVIEWS: Self = everywhere("authorization.k8s.io", "selfsubjectaccessreviews");

    pub fn within(self, namespace: &str) -> Self {
        Self { namespace: Some(namespace.to_owned()).filter(|it| !it.is_empty()), ..self }
    }

    pub fn named(self, name: &str) -> Self {
        Self { name: Some(name.to_owned()), ..self }
    }

    pub fn labelled(self, selector: &str) -> Self {
        Self { labels: Some(selector.to_owned()), ..self }
    }

    pub fn on_node(self, node: &str) -> Self {
        Self { fields: Some(format!("spec.nodeName={node}")), ..self }
    }

    pub fn ours(self) -> Self {
        self.labelled(&format!("{}={}", OWNER_LABEL.0, OWNER_LABEL.1))
    }

    /// As far as RBAC tells collections apart.
    pub fn unfiltered(self) -> Self {
        Self { labels: None, fields: None, ..self }
    }

    pub fn of(source: &Source) -> Self {
        match source {
            Source::Version => Self::VERSIONS.named("version"),
            Source::Operators => Self::OPERATORS,
            Source::Pools => everywhere("machineconfiguration.openshift.io", "machineconfigpools"),
            Source::Infrastructure => {
                everywhere("config.openshift.io", "infrastructures").named("cluster")
            }
            Source::Etcd => everywhere("operator.openshift.io", "etcds").named("cluster"),
            Source::EtcdBudget => everywhere("policy", "poddisruptionbudgets")
                .within("openshift-etcd")
                .named("etcd-guard-pdb"),
            Source::EtcdPods => Self::PODS.within("kube-system").labelled("component=etcd"),
            Source::ApiServerPods => {
                Self::PODS.within("kube-system").labelled("component=kube-apiserver")
            }
            Source::Role(label) => Self::NODES.labelled(label),
            Source::Voters(selector) | Source::Selected(selector) => Self::NODES.labelled(selector),
            Source::Node(name) => Self::NODES.named(name),
            Source::Heartbeat(node) => Self::LEASES.within("kube-node-lease").named(node),
            Source::RebootPods(namespace) => Self::PODS.within(namespace).ours(),
            Source::Control => Self::CONFIG_MAPS.within(HOME).named(control::NAME),
            Source::Checkpoint => Self::CONFIG_MAPS.within(HOME).named(checkpoint::NAME),
            Source::Workload(id) => Self::of_kind(id.kind).within(&id.namespace).named(&id.name),
            Source::FailedCreates(namespace) => Self {
                fields: Some("reason=FailedCreate".to_owned()),
                ..Self::EVENTS.within(namespace)
            },
            Source::Pods(id, selector) => Self::PODS.within(&id.namespace).labelled(selector),
        }
    }

    pub fn of_kind(kind: WorkloadKind) -> Self {
        match kind {
            WorkloadKind::Deployment => Self::DEPLOYMENTS,
            WorkloadKind::StatefulSet => Self::STATEFUL_SETS,
            WorkloadKind::DaemonSet => Self::DAEMON_SETS,
        }
    }

    fn path(&self) -> String {
        let root = if self.group.is_empty() {
            "/api/v1".to_owned()
        } else {
            format!("/apis/{}/v1", self.group)
        };
        match &self.namespace {
            Some(namespace) => format!("{root}/namespaces/{namespace}/{}", self.resource),
            None => format!("{root}/{}", self.resource),
        }
    }

    /// As `kubectl` would name one of them.
    pub fn describe(&self, name: &str) -> String {
        let place =
            self.namespace.as_ref().map(|namespace| format!(" in {namespace}")).unwrap_or_default();
        format!("{}/{name}{place}", self.resource)
    }

    /// A list or a watch, by `parameters`.
    pub fn select(&self, parameters: &[(&str, &str)]) -> Call {
        let name = self.name.iter().map(|name| format!("metadata.name={name}"));
        let fields = name.chain(self.fields.clone()).collect::<Vec<_>>().join(",");
        let selectors = [
            ("fieldSelector", fields.as_str()),
            ("labelSelector", self.labels.as_deref().unwrap_or_default()),
        ];
        let query: Vec<_> =
            selectors.iter().chain(parameters).filter(|(_, value)| !value.is_empty()).collect();
        Call::get(format!(
            "{}?{}",
            self.path(),
            serde_urlencoded::to_string(query).unwrap_or_default()
        ))
    }

    pub fn get(&self, name: &str) -> Call {
        Call::get(format!("{}/{name}", self.path()))
    }

    fn write(
        &self,
        method: Method,
        suffix: &str,
        content_type: &'static str,
        body: &Value,
    ) -> Call {
        Call::with_body(
            method,
            format!("{}{suffix}fieldManager={FIELD_MANAGER}", self.path()),
            content_type,
            body,
        )
    }

    pub fn create(&self, object: &Value) -> Call {
        self.write(Method::POST, "?", "application/json", object)
    }

    /// Goes through authorization and admission, and stores nothing.
    pub fn try_create(&self, object: &Value) -> Call {
        self.write(Method::POST, "?dryRun=All&", "application/json", object)
    }

    /// `name` may end in `/status`.
    pub fn replace(&self, name: &str, object: &Value) -> Call {
        self.write(Method::PUT, &format!("/{name}?"), "application/json", object)
    }

    pub fn merge(&self, name: &str, patch: &Value) -> Call {
        self.write(Method::PATCH, &format!("/{name}?"), "application/merge-patch+json", patch)
    }

    /// Merges containers by name. Built-in kinds only.
    pub fn merge_strategically(&self, name: &str, patch: &Value) -> Call {
        self.write(
            Method::PATCH,
            &format!("/{name}?"),
            "application/strategic-merge-patch+json",
            patch,
        )
    }

    fn delete_with(&self, name: &str, options: &Value) -> Call {
        Call::with_body(
            Method::DELETE,
            format!("{}/{name}", self.path()),
            "application/json",
            options,
        )
    }

    /// At once: a pod on a node that is down would otherwise stay Terminating.
    pub fn delete(&self, name: &str) -> Call {
        self.delete_with(name, &json!({"gracePeriodSeconds": 0}))
    }

    /// With its usual grace period, and not a successor of the same name.
    pub fn delete_this(&self, name: &str, uid: &str) -> Call {
        self.delete_with(name, &json!({"preconditions": {"uid": uid}}))
    }

    pub fn delete_unchanged(&self, object: &Meta) -> Call {
        self.delete_with(
            &object.name,
            &json!({"preconditions": {"resourceVersion": object.resource_version}}),
        )
    }
}
