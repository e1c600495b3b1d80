//! `kind: promql` and `kind: alerts`, and what Prometheus's answers mean.

mod rules;

use std::collections::BTreeMap;
use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

pub use self::rules::{RuleGroups, RuleStates};
use super::listed::{AlertFilter, ListedCheck, Observation, QueryCheck};
use crate::cluster::objects::nullable;
use crate::common::redact::Redacted;
use crate::common::text::{join_first, truncate_to};
use crate::config::{As, DrillSettings, Field, KeyError, NonEmptyText, OwnName, Timeout};

/// Has a result only while Prometheus is scraping. Without that, any query would come back empty.
pub const IS_SCRAPING: &str = "max(timestamp(up)) > time() - 90";
/// The same for each job. The other two labels are what most setups of Thanos tell their stores by.
pub const SCRAPED_JOBS: &str = "max by (job, prometheus, cluster) (timestamp(up)) > time() - 90";
/// Has a result only while some rule is evaluated, and is pending or firing.
pub const HAS_ALERTS: &str = "count(ALERTS)";
/// How PromQL's remarks on a query begin. Thanos tells them from its own warnings in the same way.
const ANNOTATIONS: [&str; 2] = ["PromQL info", "PromQL warning"];

fn fifteen_seconds() -> Duration {
    Duration::from_secs(15)
}

fn require_prometheus(entry: &Field, settings: &DrillSettings) -> Result<(), KeyError> {
    let fix = "add `prometheus: {url: https://prometheus.example}` at the top level";
    settings
        .prometheus
        .as_ref()
        .map(drop)
        .ok_or_else(|| entry.refuse("no Prometheus is named", fix))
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
    #[serde(default = "fifteen_seconds", with = "As::<Timeout>")]
    every: Duration,
}

impl ListedCheck for PromQl {
    fn validate(&self, entry: &Field, settings: &DrillSettings) -> Result<(), KeyError> {
        require_prometheus(entry, settings)
    }

    fn ids(&self) -> Vec<String> {
        vec![self.name.clone()]
    }

    fn describe(&self) -> String {
        format!("{}: no result for {}", self.name, truncate_to(&self.query, 100))
    }

    fn observation(&self) -> Observation<'_> {
        let query = self.query.clone();
        Observation::Query(QueryCheck { id: &self.name, query, every: self.every, alerts: None })
    }
}

#[derive(Debug, Deserialize, Serialize, JsonSchema)]
pub struct Alerts {
    /// The check's ID.
    #[serde(default = "alerts", with = "As::<OwnName>")]
    name: String,
    /// The severities that fail the check.
    #[serde(default = "critical", with = "As::<Vec<NonEmptyText>>")]
    severity: Vec<String>,
    /// The names of alerts that may fire.
    #[serde(default, with = "As::<Vec<NonEmptyText>>")]
    ignore: Vec<String>,
    /// How often Prometheus is asked.
    #[serde(default = "fifteen_seconds", with = "As::<Timeout>")]
    every: Duration,
}

fn alerts() -> String {
    "alerts".to_owned()
}

fn critical() -> Vec<String> {
    vec!["critical".to_owned()]
}

/// A quoted regular expression that matches just these words.
fn one_of(words: &[String]) -> Value {
    json!(Vec::from_iter(words.iter().map(|word| regex::escape(word))).join("|"))
}

impl ListedCheck for Alerts {
    fn validate(&self, entry: &Field, settings: &DrillSettings) -> Result<(), KeyError> {
        if self.severity.is_empty() {
            return Err(entry
                .key("severity")
                .refuse("the list is empty", "name one, like critical"));
        }
        require_prometheus(entry, settings)
    }

    fn ids(&self) -> Vec<String> {
        vec![self.name.clone()]
    }

    fn describe(&self) -> String {
        format!("{}: no {} alert fires", self.name, self.severity.join(" or "))
    }

    fn observation(&self) -> Observation<'_> {
        let (severity, ignored) = (one_of(&self.severity), one_of(&self.ignore));
        let query =
            format!(r#"ALERTS{{alertstate="firing",severity=~{severity},alertname!~{ignored}}}"#);
        Observation::Query(QueryCheck {
            id: &self.name,
            query,
            every: self.every,
            alerts: Some(AlertFilter { severity: &self.severity, ignore: &self.ignore }),
        })
    }
}

/// An answer with the status 200, which Thanos also gives while some of its stores are away.
#[derive(Deserialize)]
pub struct Answer<T> {
    /// What is in it is true. What is not in it proves nothing unless it is `whole`.
    pub data: T,
    #[serde(default, deserialize_with = "nullable")]
    warnings: Vec<Redacted>,
}

impl<T> Answer<T> {
    pub fn whole(self) -> Result<T, String> {
        let is_remark = |warning: &str| {
            ANNOTATIONS.iter().any(|start| warning.starts_with(start))
                || warning.ends_with(" more info annotations omitted")
        };
        match self.warnings.iter().find(|warning| !is_remark(warning)) {
            Some(warning) => {
                Err(format!("Prometheus answered only in part ({})", truncate_to(warning, 300)))
            }
            None => Ok(self.data),
        }
    }
}

fn describe_labels(series: &Value) -> String {
    let labels = series["metric"].as_object().into_iter().flatten();
    let labels = Vec::from_iter(labels.map(|(name, value)| format!("{name}={value}")));
    format!("{{{}}}", Redacted::shortened(labels.join(", "), 300))
}

/// The `data` of the answer to a query.
#[derive(Deserialize)]
pub struct QueryResult {
    result: Vec<Value>,
}

impl QueryResult {
    /// The series that the query found, if it found any.
    pub fn breach(&self) -> Option<String> {
        let describe = |series: &Value| {
            let sample = series.get("value").unwrap_or(&series["values"][0]);
            format!("{} is {}", describe_labels(series), sample[1].as_str().unwrap_or("there"))
        };
        let series = Vec::from_iter(self.result.iter().map(describe));
        (!series.is_empty()).then(|| join_first(&series, 3, "; "))
    }

    /// Of a scalar, in whole seconds.
    pub fn time(&self) -> Option<i64> {
        self.result.first()?.as_f64().map(|seconds| seconds as i64)
    }

    /// How many samples a range query's first series has.
    pub fn samples(&self) -> usize {
        self.result.first().and_then(|it| it["values"].as_array()).map_or(0, Vec::len)
    }

    /// By the labels of each series.
    pub fn samples_by_series(&self) -> BTreeMap<String, usize> {
        let samples = |series: &Value| series["values"].as_array().map_or(1, Vec::len);
        self.result.iter().map(|series| (describe_labels(series), samples(series))).collect()
    }
}
