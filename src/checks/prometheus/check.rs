//! The two kinds, and the query that each stands for.

use std::sync::Arc;
use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::alerts::Alerts;
use super::observer::QueryObserver;
use crate::checks::{Check, CheckKind, Observer};
use crate::common::text::truncate_to;
use crate::config::{As, DrillSettings, Field, KeyError, NonEmptyText, OwnName, Timeout, seconds};

pub static PROMQL: CheckKind =
    CheckKind { asks_outside_the_cluster: true, ..CheckKind::listed::<PromQl>("promql") };
pub static ALERTS: CheckKind =
    CheckKind { asks_outside_the_cluster: true, ..CheckKind::listed::<Alerts>("alerts") };

fn require_prometheus(entry: &Field, settings: &DrillSettings) -> Result<(), KeyError> {
    let fix = "add `prometheus: {url: https://prometheus.example}` at the top level";
    let missing = || entry.refuse("no Prometheus is named", fix);
    settings.prometheus.as_ref().map(drop).ok_or_else(missing)
}

#[derive(Debug, Deserialize, Serialize, JsonSchema)]
pub struct PromQl {
    /// The check's ID.
    #[serde(with = "As::<OwnName>")]
    name: String,
    /// Any result is a breach.
    #[serde(with = "As::<NonEmptyText>")]
    query: String,
    /// How often it is asked.
    #[serde(default = "seconds::<15>", with = "As::<Timeout>")]
    every: Duration,
}

impl Check for PromQl {
    fn validate(&self, entry: &Field, settings: &DrillSettings) -> Result<(), KeyError> {
        require_prometheus(entry, settings)
    }

    fn ids(&self) -> Vec<String> {
        vec![self.name.clone()]
    }

    fn describe(&self) -> String {
        format!("{}: no result for {}", self.name, truncate_to(&self.query, 100))
    }

    fn new_observer(self: Arc<Self>) -> Arc<dyn Observer> {
        Arc::new(QueryObserver::new(&self.name, self.query.clone(), self.every, None))
    }

    fn can_fail_mid_upgrade(&self) -> bool {
        true
    }
}

/// A quoted regular expression that matches just these words.
fn any_word_regex(words: &[String]) -> Value {
    json!(Vec::from_iter(words.iter().map(|word| regex::escape(word))).join("|"))
}

impl Check for Alerts {
    fn validate(&self, entry: &Field, settings: &DrillSettings) -> Result<(), KeyError> {
        if self.severity.is_empty() {
            let list = entry.key("severity");
            return Err(list.refuse("the list is empty", "name one, like critical"));
        }
        require_prometheus(entry, settings)
    }

    fn ids(&self) -> Vec<String> {
        vec![self.name.clone()]
    }

    fn describe(&self) -> String {
        format!("{}: no {} alert fires", self.name, self.severity.join(" or "))
    }

    fn new_observer(self: Arc<Self>) -> Arc<dyn Observer> {
        let severity = any_word_regex(&self.severity);
        let ignored = any_word_regex(&self.ignore);
        let query =
            format!(r#"ALERTS{{alertstate="firing",severity=~{severity},alertname!~{ignored}}}"#);
        Arc::new(QueryObserver::new(&self.name, query, self.every, Some(self.clone())))
    }

    fn can_fail_mid_upgrade(&self) -> bool {
        true
    }
}
