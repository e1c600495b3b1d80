//! Asks Prometheus for samples and for its rules.

use std::time::Duration;

use serde::de::DeserializeOwned;
use tokio::time::{Instant, sleep};

use super::alerts::Alerts;
use super::answer::{Answer, HAS_ALERTS, QueryResult};
use super::rules::{RuleGroups, RuleStates};
use crate::checks::UserTools;
use crate::cluster::{Api, ApiError, ApiRequest, retry_for};

pub const RETRY_LIMIT: Duration = Duration::from_secs(10);
/// Prometheus refuses a range of more than 11,000 steps.
const MAX_STEPS: u64 = 10_000;
/// A long `every` must not thin out the question at the end.
pub const MAX_STEP: Duration = Duration::from_secs(15);
/// How long rules that have just been loaded are given for their first turn.
const MAX_WAIT_FOR_RULES: Duration = Duration::from_secs(120);
/// In `prometheus.url`, these would change what is asked.
const OUR_PARAMETERS: [&str; 6] = ["query", "time", "start", "end", "step", "type"];

/// The moments of a range query, in seconds.
#[derive(Clone, Copy)]
pub struct QueryRange {
    end: f64,
    step: u64,
    steps: u64,
}

impl QueryRange {
    /// `end` keeps its fraction, or the first moment would be up to a second before the round.
    pub fn ending_at(end: f64, length: Duration, every: Duration) -> Self {
        let seconds = length.as_secs();
        let step = every.min(MAX_STEP).as_secs().max(seconds.div_ceil(MAX_STEPS)).max(1);
        Self { end, step, steps: seconds / step }
    }

    /// An error unless a series with this many samples has one at each moment.
    pub fn require_sample_per_step(self, samples: usize, lack: &str) -> Result<(), String> {
        let moments = self.steps + 1;
        match moments.saturating_sub(samples as u64) {
            0 => Ok(()),
            missing => Err(format!("{lack} at {missing} of {moments} moments of the round")),
        }
    }
}

pub struct PrometheusClient {
    api: Api,
    path: String,
    /// Those of `prometheus.url`, as they were written, each with an `&` after it.
    parameters: String,
}

impl PrometheusClient {
    pub fn connect(tools: &dyn UserTools) -> Result<Self, String> {
        let (api, url_path) = tools.prometheus()?;
        let (path, parameters) = url_path.split_once('?').unwrap_or((&url_path, ""));
        let is_ours = |pair: &str| OUR_PARAMETERS.contains(&pair.split('=').next().unwrap_or(""));
        let pairs = parameters.split('&').filter(|pair| !pair.is_empty() && !is_ours(pair));
        let parameters = pairs.map(|pair| format!("{pair}&")).collect();
        Ok(Self { api, path: path.trim_end_matches('/').to_owned(), parameters })
    }

    async fn get<T: DeserializeOwned>(
        &self,
        route: &str,
        parameters: &[(&str, String)],
    ) -> Result<Answer<T>, String> {
        let ours = serde_urlencoded::to_string(parameters).unwrap_or_default();
        let url = format!("{}/api/v1/{route}?{}{ours}", self.path, self.parameters);
        let answer = retry_for(RETRY_LIMIT, || self.api.call(ApiRequest::get(url.clone()))).await;
        answer.map_err(|error| match (&error, error.code()) {
            (_, Some(400 | 422)) => format!("Prometheus refuses the query ({error})"),
            (_, Some(401 | 403)) => {
                format!("Prometheus refuses our credentials ({error}): check `tokenFile` or `tokenFrom`, and their rights")
            }
            (ApiError::Local(why), _) => format!("Prometheus was not asked ({why})"),
            _ => format!("Prometheus gave no answer ({error})"),
        })
    }

    pub async fn ask(&self, query: &str) -> Result<Answer<QueryResult>, String> {
        self.get("query", &[("query", query.to_owned())]).await
    }

    pub async fn ask_over(
        &self,
        query: &str,
        range: QueryRange,
    ) -> Result<Answer<QueryResult>, String> {
        let start = range.end - (range.steps * range.step) as f64;
        let parameters = [
            ("query", query.to_owned()),
            ("start", format!("{start:.3}")),
            ("end", format!("{:.3}", range.end)),
            ("step", range.step.to_string()),
        ];
        self.get("query_range", &parameters).await
    }

    pub async fn server_time(&self) -> Result<f64, String> {
        let time = self.ask("time()").await?.data.time();
        time.ok_or_else(|| "Prometheus did not report its time".to_owned())
    }

    async fn rule_groups(&self) -> Result<Answer<RuleGroups>, String> {
        self.get("rules", &[("type", "alert".to_owned())]).await
    }

    pub async fn rule_states(&self, alerts: &Alerts) -> Result<RuleStates, String> {
        let now = self.server_time().await?;
        Ok(self.rule_groups().await?.whole_data()?.rule_states(alerts, now))
    }

    /// The rules that are evaluated. It is empty for a server that shows no rules and has alerts, as
    /// Thanos may. Then an alert that always fires has to prove that rules are evaluated.
    pub async fn baseline_rules(&self, alerts: &Alerts) -> Result<Vec<String>, String> {
        let began = Instant::now();
        loop {
            let now = self.server_time().await?;
            let groups = match self.rule_groups().await {
                Ok(answer) if !answer.data.groups.is_empty() => answer.data,
                _ if self.ask(HAS_ALERTS).await?.data.describe_found_series().is_some() => {
                    return Ok(Vec::new());
                }
                Ok(answer) => answer.data,
                Err(why) => {
                    return Err(format!("it is not known whether any rule is evaluated: {why}"));
                }
            };
            let states = groups.rule_states(alerts, now);
            let Some(problem) = states.describe_unevaluated(alerts, &[]) else {
                return Ok(Vec::from_iter(states.evaluated));
            };
            if !pause_for_idle_rules(&states, began).await {
                return Err(format!("{problem}: load its rules, or correct `severity`"));
            }
        }
    }

    /// An error if an alert could have gone unseen. Otherwise it names any rule that is gone.
    pub async fn verify_rules(
        &self,
        alerts: &Alerts,
        before: &[String],
    ) -> Result<Option<String>, String> {
        let began = Instant::now();
        loop {
            let states = self.rule_states(alerts).await?;
            match states.describe_unevaluated(alerts, before) {
                None => return Ok(states.describe_removed(before)),
                Some(_) if pause_for_idle_rules(&states, began).await => {}
                Some(problem) => return Err(problem),
            }
        }
    }
}

/// Pauses and returns true, if the idle rules may just not have had their turn since `began`.
async fn pause_for_idle_rules(states: &RuleStates, began: Instant) -> bool {
    let limit = states.interval.saturating_mul(2).min(MAX_WAIT_FOR_RULES);
    let is_worth_it = !states.idle.is_empty() && began.elapsed() < limit;
    if is_worth_it {
        sleep(states.interval.clamp(Duration::from_secs(1), Duration::from_secs(5))).await;
    }
    is_worth_it
}
