//! The conditions in an object's status.

use jiff::Timestamp;
use serde::Deserialize;
use sha2::{Digest, Sha256};

use super::{lenient_time, nullable};
use crate::common::redact::Redacted;

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Condition {
    #[serde(rename = "type")]
    pub kind: String,
    pub status: String,
    pub reason: Redacted,
    pub message: Redacted,
    #[serde(deserialize_with = "lenient_time")]
    pub last_transition_time: Option<Timestamp>,
}

impl Condition {
    /// The reason and the message, or `type=status` if there is neither.
    pub fn describe(&self) -> String {
        match (self.reason.as_str(), self.message.as_str()) {
            ("", "") => format!("{}={}", self.kind, self.status),
            ("", words) | (words, "") => words.to_owned(),
            (reason, message) => format!("{reason}: {message}"),
        }
    }

    /// A hash that stays the same until the condition changes.
    pub fn fingerprint(&self) -> String {
        let since = self.last_transition_time.map(Timestamp::as_second).unwrap_or_default();
        let text = format!("{}/{}/{since}/{}", self.kind, self.status, self.describe());
        format!("{:.16x}", Sha256::digest(text))
    }
}

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(transparent)]
pub struct Conditions(#[serde(deserialize_with = "nullable")] Vec<Condition>);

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
    pub fn with_status(&self, kind: &str, value: bool) -> Option<&Condition> {
        self.get(kind).filter(|_| self.value(kind) == Some(value))
    }

    pub fn is_true(&self, kind: &str) -> bool {
        self.value(kind) == Some(true)
    }
}
