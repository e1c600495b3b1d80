//! One entry of `upgrade.track`.

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use schemars::JsonSchema;
use serde::Deserialize;

use super::answers::{AnswerCache, ExpressionKey};
use super::expression::{Expression, ExpressionText};
use crate::cluster::objects::{ObjectReference, WorkloadKind};
use crate::config::{
    AnyObjectName, ApiVersionName, As, DnsLabel, Field, KeyError, KindName, LabelSelector,
};

#[derive(Debug, Clone, Default, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct TrackEntry {
    /// If left out: apps/v1 for a workload, and v1 for any other kind.
    #[serde(default, with = "As::<Option<ApiVersionName>>")]
    api_version: Option<String>,
    /// Any kind that the cluster serves.
    #[serde(with = "As::<KindName>")]
    kind: String,
    /// Required, unless the kind has no namespaces.
    #[serde(default, with = "As::<Option<DnsLabel>>")]
    namespace: Option<String>,
    /// One object. If left out: all that the selector matches.
    #[serde(default, with = "As::<Option<AnyObjectName>>")]
    name: Option<String>,
    /// A label selector, in place of `name`.
    #[serde(default, with = "As::<LabelSelector>")]
    pub selector: Option<String>,
    /// CEL that is true once `self` is upgraded. Workloads need none.
    #[serde(default, with = "As::<Option<ExpressionText>>")]
    pub updated: Option<Arc<Expression>>,
    /// CEL that is true while `self` is healthy. If left out: its Ready or Available condition.
    #[serde(default, with = "As::<Option<ExpressionText>>")]
    pub healthy: Option<Arc<Expression>>,
    /// CEL that is true if `self` has failed for good.
    #[serde(default, with = "As::<Option<ExpressionText>>")]
    pub failed: Option<Arc<Expression>>,
    #[serde(skip)]
    pub answers: AnswerCache,
    /// Whether a round has shown that the objects keep their `observedGeneration` up to date.
    #[serde(skip)]
    pub reports_generation: Arc<AtomicBool>,
}

/// Fills in the API version that a drill file may leave out.
pub fn reference_with_defaults(
    api_version: &Option<String>,
    kind: &str,
    namespace: &Option<String>,
    name: &str,
) -> ObjectReference {
    let mut reference = ObjectReference {
        api_version: api_version.clone().unwrap_or_else(|| "apps/v1".to_owned()),
        kind: kind.to_owned(),
        namespace: namespace.clone().unwrap_or_default(),
        name: name.to_owned(),
    };
    if api_version.is_none() && reference.workload_kind().is_none() {
        reference.api_version = "v1".to_owned();
    }
    reference
}

impl TrackEntry {
    pub fn for_deployment(namespace: &str, name: &str) -> Self {
        Self {
            kind: "Deployment".to_owned(),
            namespace: Some(namespace.to_owned()),
            name: Some(name.to_owned()),
            ..Self::default()
        }
    }

    pub fn for_static_pods(component: &str, updated: Arc<Expression>) -> Self {
        Self {
            kind: "Pod".to_owned(),
            namespace: Some("kube-system".to_owned()),
            selector: Some(format!("component={component}")),
            updated: Some(updated),
            ..Self::default()
        }
    }

    pub fn expression(&self, key: ExpressionKey) -> Option<&Arc<Expression>> {
        match key {
            ExpressionKey::Updated => self.updated.as_ref(),
            ExpressionKey::Healthy => self.healthy.as_ref(),
            ExpressionKey::Failed => self.failed.as_ref(),
        }
    }

    pub fn reference(&self) -> ObjectReference {
        let name = self.name.as_deref().unwrap_or_default();
        reference_with_defaults(&self.api_version, &self.kind, &self.namespace, name)
    }

    /// The kind of workload, if progress is read from the pods.
    pub fn tracks_platform(&self) -> bool {
        let chosen_by = self.selector.as_deref().or(self.name.as_deref());
        let is_control_plane = |text: &str| {
            ["control-plane", "kube-apiserver", "kube-controller-manager", "kube-scheduler", "etcd"]
                .iter()
                .any(|word| text.contains(word))
        };
        let is_system_pod = self.kind == "Pod" && self.namespace.as_deref() == Some("kube-system");
        self.kind == "Node" && self.namespace.is_none()
            || is_system_pod && chosen_by.is_none_or(is_control_plane)
    }

    pub fn workload_kind(&self) -> Option<WorkloadKind> {
        self.reference().workload_kind().filter(|_| self.updated.is_none())
    }

    /// Whether each object is judged by itself, instead of or besides its pods.
    pub fn judges_objects(&self) -> bool {
        self.workload_kind().is_none() || self.healthy.is_some() || self.failed.is_some()
    }

    /// A workload with expressions is two components, which need two names.
    pub fn component_name(&self) -> String {
        match self.workload_kind() {
            Some(_) => format!("{self} (expressions)"),
            None => self.to_string(),
        }
    }

    pub fn expressions(&self) -> impl Iterator<Item = &Arc<Expression>> {
        [&self.updated, &self.healthy, &self.failed].into_iter().flatten()
    }

    pub fn validate(&self, field: &Field) -> Result<(), KeyError> {
        if self.name.is_some() && self.selector.is_some() {
            return Err(field.key("selector").refuse("`name` is given as well", "remove one"));
        }
        if self.reference().workload_kind().is_some() && self.namespace.is_none() {
            let fix = "add it: the kubeconfig's namespace is not used";
            return Err(field.refuse("`namespace` is missing", fix));
        }
        Ok(())
    }

    /// The entry as one line of text, to compare with the stored settings.
    pub fn settings_line(&self) -> String {
        let keys = [ExpressionKey::Updated, ExpressionKey::Healthy, ExpressionKey::Failed];
        let spell = |key| Some(format!(" {key}: {}", self.expression(key)?.text));
        let expressions = String::from_iter(keys.into_iter().filter_map(spell));
        format!("{} {self}{expressions}", self.reference().api_version)
    }
}

impl fmt::Display for TrackEntry {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.reference())?;
        self.selector.iter().try_for_each(|selector| write!(f, "/{selector}"))
    }
}
