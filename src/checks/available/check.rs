//! The check's keys, and what it watches.

use std::sync::Arc;
use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::checks::{Check, CheckKind, Observer};
use crate::cluster::objects::{
    Collection, Conditions, Metadata, Pod, WorkloadKind, WorkloadObject, typed_objects,
};
use crate::cluster::snapshot::{Source, SourcePurpose};
use crate::common::time::format_exact;
use crate::config::{
    AnyDuration, As, DnsLabel, DrillSettings, Field, KeyError, ObjectName, OwnName,
};
use crate::platforms::PlatformApi;

pub static KIND: CheckKind = CheckKind::listed::<Available>("available");

#[derive(Debug, Deserialize, Serialize, JsonSchema)]
pub struct Available {
    /// The check's ID.
    #[serde(default = "default_name", with = "As::<OwnName>")]
    pub name: String,
    /// Every workload in these that is not being upgraded.
    #[serde(default, with = "As::<Vec<DnsLabel>>")]
    pub namespaces: Vec<String>,
    /// Operators of the platform.
    #[serde(default, with = "As::<Vec<ObjectName>>")]
    pub operators: Vec<String>,
    /// For how long in all something may be unavailable in a round.
    #[serde(default, with = "As::<AnyDuration>")]
    pub budget: Duration,
}

fn default_name() -> String {
    "available".to_owned()
}

impl Check for Available {
    fn validate(&self, entry: &Field, _: &DrillSettings) -> Result<(), KeyError> {
        if self.namespaces.is_empty() && self.operators.is_empty() {
            return Err(entry.refuse(
                "this check names no namespace and no operator",
                "add `namespaces` or `operators`",
            ));
        }
        Ok(())
    }

    fn ids(&self) -> Vec<String> {
        vec![self.name.clone()]
    }

    fn describe(&self) -> String {
        let what = [&self.namespaces[..], &self.operators].concat().join(", ");
        format!("{}: {what}, with a budget of {}", self.name, format_exact(self.budget))
    }

    fn new_observer(self: Arc<Self>) -> Arc<dyn Observer> {
        self
    }

    fn sources(&self, platform: Option<&dyn PlatformApi>) -> Vec<Source> {
        let sources_in = |namespace: &String| {
            let workloads = WorkloadKind::ALL.map(|kind| workload_source(kind, namespace));
            workloads.into_iter().chain([pod_source(namespace)])
        };
        let operators = platform.filter(|_| !self.operators.is_empty()).map(|api| {
            let all = api.details().own_status.clone().named("");
            Source::new::<Operator>(SourcePurpose::Availability, all, "the operators")
        });
        self.namespaces.iter().flat_map(sources_in).chain(operators).collect()
    }

    fn can_fail_mid_upgrade(&self) -> bool {
        true
    }
}

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default)]
pub struct Operator {
    pub metadata: Metadata,
    pub status: OperatorStatus,
}

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default)]
pub struct OperatorStatus {
    pub conditions: Conditions,
}

typed_objects!(Operator);

pub fn workload_source(kind: WorkloadKind, namespace: &str) -> Source {
    let all = kind.collection().within(namespace);
    Source::new::<WorkloadObject>(SourcePurpose::Availability, all, "each {kind} in {namespace}")
}

pub fn pod_source(namespace: &str) -> Source {
    let collection = Collection::PODS.within(namespace);
    Source::new::<Pod>(SourcePurpose::Availability, collection, "the pods in {namespace}")
}
