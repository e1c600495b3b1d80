//! Whether Prometheus evaluates the rules that `alerts` relies on. Where none is evaluated, none fires.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use jiff::Timestamp;
use serde::Deserialize;

use super::alerts::Alerts;
use crate::cluster::objects::{lenient_time, nullable};
use crate::common::redact::Redacted;
use crate::common::text::join_first;

/// A slow group skips a turn, and the clock of Thanos is not that of the Prometheus behind it.
const LATENESS_SECONDS: f64 = 30.0;
/// Prometheus's default.
const USUAL_INTERVAL_SECONDS: f64 = 60.0;

/// The `data` of an answer from /api/v1/rules.
#[derive(Deserialize)]
pub struct RuleGroups {
    #[serde(default, deserialize_with = "nullable")]
    pub groups: Vec<RuleGroup>,
}

#[derive(Deserialize)]
pub struct RuleGroup {
    interval: Option<f64>,
    #[serde(default, deserialize_with = "nullable")]
    rules: Vec<Rule>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Rule {
    #[serde(rename = "type")]
    kind: String,
    name: Redacted,
    query: String,
    labels: Option<BTreeMap<String, String>>,
    health: String,
    #[serde(deserialize_with = "lenient_time")]
    last_evaluation: Option<Timestamp>,
}

/// The rules whose alerts could fail the check, by name.
#[derive(Default)]
pub struct RuleStates {
    pub evaluated: BTreeSet<String>,
    /// Those that fail, are overdue, or have not had their first turn.
    pub idle: BTreeSet<String>,
    /// The longest among their groups.
    pub interval: Duration,
}

impl Rule {
    fn could_fail_check(&self, alerts: &Alerts) -> bool {
        let has_severity = match self.labels.as_ref().map(|labels| labels.get("severity")) {
            Some(Some(severity)) => alerts.severity.contains(severity) || severity.contains("{{"),
            // An alert also has the labels of its series.
            Some(None) => self.query.contains("severity"),
            None => true,
        };
        let is_ignored = alerts.ignore.iter().any(|name| name == self.name.as_str());
        self.kind != "recording" && has_severity && !is_ignored
    }
}

impl RuleGroups {
    /// `now` is Prometheus's time, in seconds.
    pub fn rule_states(&self, alerts: &Alerts, now: f64) -> RuleStates {
        let mut states = RuleStates::default();
        for group in &self.groups {
            let interval = group.interval.unwrap_or(USUAL_INTERVAL_SECONDS);
            let max_age = 2.0 * interval + LATENESS_SECONDS;
            let is_recent = |time: Timestamp| now - time.as_second() as f64 <= max_age;
            for rule in group.rules.iter().filter(|rule| rule.could_fail_check(alerts)) {
                let is_evaluated =
                    rule.health == "ok" && rule.last_evaluation.is_none_or(is_recent);
                let names = if is_evaluated { &mut states.evaluated } else { &mut states.idle };
                names.insert(rule.name.to_string());
                let interval = Duration::try_from_secs_f64(interval).unwrap_or_default();
                states.interval = states.interval.max(interval);
            }
        }
        states
    }
}

impl RuleStates {
    /// Why an alert could go unseen now. `before` are the rules that were evaluated when the round began.
    pub fn describe_unevaluated(&self, alerts: &Alerts, before: &[String]) -> Option<String> {
        if self.evaluated.is_empty() {
            let severity = alerts.severity.join(" or ");
            return Some(format!(
                "Prometheus evaluates no rule for a {severity} alert that is not ignored"
            ));
        }
        let is_idle = |name: &&String| self.idle.contains(*name) && !self.evaluated.contains(*name);
        let idle = Vec::from_iter(before.iter().filter(is_idle));
        let names = join_first(&idle, 3, ", ");
        (!idle.is_empty()).then(|| format!("Prometheus does not evaluate the rule for {names}"))
    }

    pub fn describe_removed(&self, before: &[String]) -> Option<String> {
        let is_loaded = |name: &String| self.idle.contains(name) || self.evaluated.contains(name);
        let gone = Vec::from_iter(before.iter().filter(|name| !is_loaded(name)));
        let names = join_first(&gone, 3, ", ");
        (!gone.is_empty()).then(|| format!("Prometheus no longer has the rule for {names}"))
    }
}
