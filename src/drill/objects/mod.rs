//! The fields of cluster objects that a drill reads. Everything else is dropped while parsing.

mod node;
mod openshift;
mod pod;
mod workload;

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::{Deserialize, Deserializer};

pub use self::{node::*, openshift::*, pod::*, workload::*};
use super::text::clip;

/// Go writes an empty list, map or time as `null`.
fn nullable<'de, D: Deserializer<'de>, T: Deserialize<'de> + Default>(
    from: D,
) -> Result<T, D::Error> {
    Ok(Option::deserialize(from)?.unwrap_or_default())
}

fn lenient_time<'de, D: Deserializer<'de>>(from: D) -> Result<Option<Timestamp>, D::Error> {
    Ok(Option::<String>::deserialize(from)?.and_then(|text| text.parse().ok()))
}

fn message<'de, D: Deserializer<'de>>(from: D) -> Result<String, D::Error> {
    nullable(from).map(|text: String| clip(&text))
}

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Meta {
    pub name: String,
    pub namespace: String,
    pub uid: String,
    pub resource_version: String,
    pub generation: i64,
    #[serde(deserialize_with = "lenient_time")]
    pub deletion_timestamp: Option<Timestamp>,
    #[serde(deserialize_with = "nullable")]
    pub labels: BTreeMap<String, String>,
    #[serde(deserialize_with = "nullable")]
    pub annotations: BTreeMap<String, String>,
    #[serde(deserialize_with = "nullable")]
    pub owner_references: Vec<Owner>,
    /// The whole object as JSON, for the kinds that are saved with a report.
    #[serde(skip)]
    pub wire: Option<Box<str>>,
}

/// A resource version, where it is a number. The API server counts them upwards.
pub fn ordinal(resource_version: &str) -> Option<u64> {
    resource_version.parse().ok()
}

impl Meta {
    /// Whether this copy is known to be no newer than `resource_version`.
    pub fn no_newer_than(&self, resource_version: &str) -> bool {
        ordinal(&self.resource_version)
            .zip(ordinal(resource_version))
            .is_some_and(|(own, other)| own <= other)
    }

    pub fn annotation(&self, key: &str) -> Option<&str> {
        self.annotations.get(key).map(String::as_str)
    }

    pub fn label(&self, key: &str) -> Option<&str> {
        self.labels.get(key).map(String::as_str)
    }
}

#[derive(Debug, Clone, Default, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[serde(default)]
pub struct Owner {
    pub kind: String,
    pub name: String,
}

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Condition {
    #[serde(rename = "type")]
    pub kind: String,
    pub status: String,
    #[serde(deserialize_with = "message")]
    pub reason: String,
    #[serde(deserialize_with = "message")]
    pub message: String,
    #[serde(deserialize_with = "lenient_time")]
    pub last_transition_time: Option<Timestamp>,
}

impl Condition {
    /// What the cluster says, in its own words.
    pub fn words(&self) -> String {
        match (self.reason.as_str(), self.message.as_str()) {
            ("", "") => format!("{}={}", self.kind, self.status),
            ("", words) | (words, "") => words.to_owned(),
            (reason, message) => format!("{reason}: {message}"),
        }
    }

    /// Equal for as long as nobody has written the condition anew.
    pub fn fingerprint(&self) -> String {
        use sha2::{Digest, Sha256};
        let since = self.last_transition_time.map(Timestamp::as_second).unwrap_or_default();
        let digest =
            Sha256::digest(format!("{}/{}/{since}/{}", self.kind, self.status, self.words()));
        format!("{digest:.16x}")
    }
}

#[derive(Debug, Clone, Default)]
pub struct Conditions(Vec<Condition>);

impl<'de> Deserialize<'de> for Conditions {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        nullable(from).map(Self)
    }
}

impl Conditions {
    pub fn get(&self, kind: &str) -> Option<&Condition> {
        self.0.iter().find(|condition| condition.kind == kind)
    }

    /// `None` when the condition is missing or `Unknown`.
    pub fn value(&self, kind: &str) -> Option<bool> {
        match self.get(kind)?.status.as_str() {
            "True" => Some(true),
            "False" => Some(false),
            _ => None,
        }
    }

    /// The condition, if it has this value.
    pub fn when(&self, kind: &str, value: bool) -> Option<&Condition> {
        self.get(kind).filter(|_| self.value(kind) == Some(value))
    }

    pub fn is_true(&self, kind: &str) -> bool {
        self.value(kind) == Some(true)
    }
}

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct DisruptionBudget {
    pub metadata: Meta,
    pub status: BudgetStatus,
}

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct BudgetStatus {
    pub disruptions_allowed: i64,
}

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default)]
pub struct ConfigMap {
    pub metadata: Meta,
    #[serde(deserialize_with = "nullable")]
    pub data: BTreeMap<String, String>,
}

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default)]
pub struct Lease {
    pub metadata: Meta,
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

/// Any object, of which only the metadata matters.
#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default)]
pub struct Named {
    pub metadata: Meta,
}
