//! What an entry's expressions make of one object.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use parking_lot::Mutex;
use serde::Deserialize;
use serde_json::{Value, json};

use super::Question;
use super::answers::{CacheLookup, ExpressionKey};
use super::entry::TrackEntry;
use super::expression::EvalError;
use crate::cluster::objects::{Conditions, Metadata, typed_objects};
use crate::common::redact;

const HEALTH_CONDITIONS: [&str; 2] = ["Ready", "Available"];

#[derive(Debug, Clone, Deserialize)]
#[serde(try_from = "Value")]
pub struct TrackedObject {
    pub metadata: Metadata,
    pub json: Value,
    /// Its kind has no status subresource, so each write of the status raises the generation.
    status_raises_generation: bool,
    /// Each source belongs to one entry, so one judgement serves.
    judgement: Arc<Mutex<Option<Arc<Judgement>>>>,
}

typed_objects!(TrackedObject);

impl TryFrom<Value> for TrackedObject {
    type Error = serde_json::Error;

    fn try_from(mut json: Value) -> serde_json::Result<Self> {
        let metadata = json.get_mut("metadata").and_then(Value::as_object_mut);
        let managers = metadata.and_then(|metadata| metadata.remove("managedFields"));
        let mut managers = managers.iter().filter_map(Value::as_array).flatten();
        let status_raises_generation = managers.any(|entry| {
            entry["subresource"].is_null() && entry["fieldsV1"].get("f:status").is_some()
        });
        // An operator may quote what it was given. The items of a list have no `kind`, and only a Secret has a `type`.
        redact::remember_named_secrets(&json["spec"]);
        if json["type"].is_string() {
            redact::remember_secret_object(&json)
        } else {
            redact::remember_named_secrets(&json["data"])
        }
        let metadata = Metadata::deserialize(&json["metadata"])?;
        Ok(Self { metadata, json, status_raises_generation, judgement: Arc::default() })
    }
}

#[derive(Debug, Default)]
pub struct Judgement {
    /// `None` if that is unknown.
    pub updated: Option<bool>,
    /// Why the object is not healthy, or is not known to be.
    pub problem: Option<String>,
    pub failed: bool,
    /// An expression that ran out of its budget, and so has said neither yes nor no.
    pub over_budget: Option<ExpressionKey>,
    /// What is still being evaluated. Until then, the rest goes by the object's earlier state.
    pub questions: Vec<Question>,
    /// Whether one of those has no answer for an earlier state either.
    pub is_incomplete: bool,
    /// What the questions are about. They lapse when this judgement is dropped.
    subject: Option<Arc<Value>>,
    /// Whether it went by `observedGeneration`.
    heeds_generation: bool,
}

impl Judgement {
    pub fn is_updated_and_healthy(&self) -> bool {
        self.updated == Some(true)
            && self.problem.is_none()
            && self.over_budget.is_none()
            && !self.questions.iter().any(|question| question.holds_progress_back)
    }

    /// Why nothing can be said of the object, to follow its name.
    pub fn describe_over_budget(&self) -> Option<String> {
        let key = self.over_budget?;
        Some(format!("cannot be judged by `{key}` (it needs too much time or memory: simplify it)"))
    }

    /// Which expression has not answered yet, to follow the name of the object.
    pub fn describe_slow_expression(&self) -> Option<String> {
        let key = self.questions.first()?.key;
        Some(format!("is still being judged by `{key}`, which is too slow for it: simplify that"))
    }

    /// `Ok(None)` if the entry has no such expression, or its answer is not known.
    fn evaluate_expression(
        &mut self,
        entry: &TrackEntry,
        key: ExpressionKey,
        name: &str,
        json: &Arc<Value>,
    ) -> Result<Option<bool>, String> {
        let Some(expression) = entry.expression(key) else { return Ok(None) };
        let is_updated = self.updated == Some(true);
        let answer = match entry.answers.cached_or_run(key, expression, name, json, is_updated) {
            CacheLookup::Answered(answer) => Some(answer),
            CacheLookup::Open(question, earlier) => {
                self.questions.push(question);
                self.subject = Some(json.clone());
                self.is_incomplete |= earlier.is_none();
                // A failure is final, so it must be of the present state.
                earlier.filter(|_| key != ExpressionKey::Failed)
            }
        };
        match answer.transpose() {
            Ok(answer) => Ok(answer),
            Err(EvalError::OverBudget) => {
                self.over_budget.get_or_insert(key);
                Ok(None)
            }
            Err(EvalError::Error(why)) => Err(format!("cannot be judged by `{key}` ({why})")),
        }
    }
}

impl TrackedObject {
    pub fn cached_judgement(&self, entry: &TrackEntry) -> Arc<Judgement> {
        let mut cached = self.judgement.lock();
        cached.take_if(|judgement| {
            judgement.questions.iter().any(Question::is_answered)
                || judgement.heeds_generation != self.heeds_generation(entry)
        });
        cached.get_or_insert_with(|| Arc::new(self.judge(entry))).clone()
    }

    /// False for an object that has not been judged yet.
    pub fn has_problem(&self) -> bool {
        self.judgement.lock().as_ref().is_some_and(|judgement| judgement.problem.is_some())
    }

    fn judge(&self, entry: &TrackEntry) -> Judgement {
        let heeds_generation = self.heeds_generation(entry);
        let problem = match self.metadata.deletion_timestamp {
            Some(_) => Some("is being deleted".to_owned()),
            None => self.describe_generation_lag().filter(|_| heeds_generation),
        };
        let mut judgement = Judgement { problem, heeds_generation, ..Judgement::default() };
        if judgement.problem.is_some() {
            return judgement;
        }
        // The items of a list come without these.
        let reference = entry.reference();
        let mut json = self.json.clone();
        let type_fields = json!({"apiVersion": reference.api_version, "kind": reference.kind});
        json_patch::merge(&mut json, &type_fields);
        let json = Arc::new(json);
        let name = &self.metadata.name;
        let updated = judgement.evaluate_expression(entry, ExpressionKey::Updated, name, &json);
        judgement.updated =
            if entry.updated.is_some() { updated.clone().ok().flatten() } else { Some(false) };
        let mut ask = |key| judgement.evaluate_expression(entry, key, name, &json);
        let failed = ask(ExpressionKey::Failed);
        let unhealthy = match ask(ExpressionKey::Healthy) {
            Ok(Some(false)) => Some("is not `healthy`".to_owned()),
            Ok(_) if entry.healthy.is_some() || entry.workload_kind().is_some() => None,
            Ok(_) => self.ready_condition_problem(),
            Err(why) => Some(why),
        };
        judgement.failed = failed == Ok(Some(true));
        let failure = judgement.failed.then(|| "has `failed`".to_owned());
        judgement.problem = failure.or(unhealthy).or(updated.err()).or(failed.err());
        judgement
    }

    /// The user's `healthy` outranks an `observedGeneration` that is not known to work.
    fn heeds_generation(&self, entry: &TrackEntry) -> bool {
        entry.healthy.is_none()
            || !self.status_raises_generation && entry.reports_generation.load(Ordering::Relaxed)
    }

    pub fn describe_generation_lag(&self) -> Option<String> {
        let status = &self.json["status"];
        let generation = self.metadata.generation;
        let conditions = status["conditions"].as_array().into_iter().flatten();
        let conditions = conditions
            .filter(|condition| HEALTH_CONDITIONS.iter().any(|kind| condition["type"] == *kind));
        // Some operators write the number as a text.
        let number = |value: &Value| value.as_i64().or_else(|| value.as_str()?.parse().ok());
        let observed =
            conditions.chain([status]).filter_map(|holder| number(&holder["observedGeneration"]));
        let expected = generation.saturating_sub(self.status_raises_generation.into());
        let behind = observed.min().filter(|observed| *observed < expected)?;
        Some(format!("has a status of generation {behind}, and is at {generation}"))
    }

    fn ready_condition_problem(&self) -> Option<String> {
        let conditions =
            Conditions::deserialize(&self.json["status"]["conditions"]).unwrap_or_default();
        match HEALTH_CONDITIONS.iter().find_map(|kind| conditions.get(kind)) {
            Some(condition) if condition.status == "True" => None,
            Some(condition) => {
                Some(format!("is not {} ({})", condition.kind, condition.describe()))
            }
            None => {
                Some("has no Ready or Available condition, and no `healthy` is given".to_owned())
            }
        }
    }

    /// The node that a Pod runs on, that a Machine stands for, or that a Node is.
    pub fn node_name(&self, entry: &TrackEntry) -> Option<&str> {
        let own = (entry.reference().kind == "Node").then_some(self.metadata.name.as_str());
        own.or(self.json["spec"]["nodeName"].as_str())
            .or(self.json["status"]["nodeRef"]["name"].as_str())
    }
}
