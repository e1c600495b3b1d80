//! What Prometheus's answers mean.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::Value;

use crate::cluster::objects::nullable;
use crate::common::redact::Redacted;
use crate::common::text::{join_first, truncate_to};

/// Has a result only while Prometheus is scraping. Without that, any query would come back empty.
pub const IS_SCRAPING: &str = "max(timestamp(up)) > time() - 90";
/// The same for each job. The other two labels are what most setups of Thanos tell their stores by.
pub const SCRAPED_JOBS: &str = "max by (job, prometheus, cluster) (timestamp(up)) > time() - 90";
/// Has a result only while some rule is evaluated, and is pending or firing.
pub const HAS_ALERTS: &str = "count(ALERTS)";
/// How PromQL's remarks on a query begin. Thanos tells them from its own warnings in the same way.
const ANNOTATIONS: [&str; 2] = ["PromQL info", "PromQL warning"];

/// An answer with the status 200, which Thanos also gives while some of its stores are away.
#[derive(Deserialize)]
pub struct Answer<T> {
    /// What is in it is true. What is not in it proves nothing unless the answer is whole.
    pub data: T,
    #[serde(default, deserialize_with = "nullable")]
    warnings: Vec<Redacted>,
}

impl<T> Answer<T> {
    pub fn whole_data(self) -> Result<T, String> {
        let is_remark = |warning: &str| {
            ANNOTATIONS.iter().any(|start| warning.starts_with(start))
                || warning.ends_with(" more info annotations omitted")
        };
        let Some(warning) = self.warnings.iter().find(|warning| !is_remark(warning)) else {
            return Ok(self.data);
        };
        Err(format!("Prometheus answered only in part ({})", truncate_to(warning, 300)))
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
    pub fn describe_found_series(&self) -> Option<String> {
        let describe = |series: &Value| {
            let sample = series.get("value").unwrap_or(&series["values"][0]);
            format!("{} is {}", describe_labels(series), sample[1].as_str().unwrap_or("there"))
        };
        let series = Vec::from_iter(self.result.iter().map(describe));
        (!series.is_empty()).then(|| join_first(&series, 3, "; "))
    }

    /// Of a scalar, in seconds.
    pub fn time(&self) -> Option<f64> {
        self.result.first()?.as_f64()
    }

    /// How many samples a range query's first series has.
    pub fn sample_count(&self) -> usize {
        self.result.first().and_then(|series| series["values"].as_array()).map_or(0, Vec::len)
    }

    pub fn sample_counts_by_series(&self) -> BTreeMap<String, usize> {
        let samples = |series: &Value| series["values"].as_array().map_or(1, Vec::len);
        self.result.iter().map(|series| (describe_labels(series), samples(series))).collect()
    }
}
