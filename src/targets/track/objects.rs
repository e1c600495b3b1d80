//! Objects of any kind, judged by an entry's expressions.

use std::collections::BTreeSet;
use std::sync::OnceLock;

use serde::Deserialize;
use serde_json::Value;

use super::entry::TrackEntry;
use super::expression::Expression;
use crate::objects::{Conditions, Metadata, typed_objects};
use crate::redact::Redacted;
use crate::snapshot::{Snapshot, Source, SourcePurpose};
use crate::state::{ComponentStatus, Direction, EntryBaseline, PendingReason, Progress};
use crate::text::{join_first, truncate};

const HEALTH_CONDITIONS: [&str; 2] = ["Ready", "Available"];

#[derive(Debug, Clone, Deserialize)]
#[serde(try_from = "Value")]
pub struct TrackedObject {
    pub metadata: Metadata,
    pub json: Value,
    /// Each source belongs to one entry, so one judgement serves.
    judgement: OnceLock<Judgement>,
}

typed_objects!(TrackedObject);

impl TryFrom<Value> for TrackedObject {
    type Error = serde_json::Error;

    fn try_from(mut json: Value) -> serde_json::Result<Self> {
        if let Some(metadata) = json.get_mut("metadata").and_then(Value::as_object_mut) {
            metadata.remove("managedFields");
        }
        Ok(Self {
            metadata: Metadata::deserialize(&json["metadata"])?,
            json,
            judgement: OnceLock::new(),
        })
    }
}

#[derive(Debug, Clone)]
pub struct Judgement {
    /// The error says why that is unknown.
    pub updated: Result<bool, String>,
    /// Why the object is not healthy, or is not known to be.
    pub problem: Option<String>,
    pub failed: bool,
}

impl TrackedObject {
    pub fn judgement(&self, entry: &TrackEntry) -> &Judgement {
        self.judgement.get_or_init(|| self.judge(entry))
    }

    /// By its judgement, if it has had one.
    pub fn has_problem(&self) -> bool {
        self.judgement.get().is_some_and(|it| it.problem.is_some())
    }

    fn judge(&self, entry: &TrackEntry) -> Judgement {
        if let Some(why) = self.why_not_believed() {
            return Judgement { updated: Err(why.clone()), problem: Some(why), failed: false };
        }
        // The items of a list come without these.
        let (mut json, reference) = (self.json.clone(), entry.reference());
        json_patch::merge(
            &mut json,
            &serde_json::json!({"apiVersion": reference.api_version, "kind": reference.kind}),
        );
        let ask = |key: &str, it: &Expression| {
            it.evaluate(&json).map_err(|why| format!("cannot be judged by `{key}` ({why})"))
        };
        let updated = entry.updated.as_ref().map_or(Ok(false), |it| ask("updated", it));
        let failed = entry.failed.as_ref().map_or(Ok(false), |it| ask("failed", it));
        let unhealthy = match entry.healthy.as_ref().map(|it| ask("healthy", it)) {
            Some(Ok(healthy)) => (!healthy).then(|| "is not `healthy`".to_owned()),
            Some(Err(why)) => Some(why),
            None if entry.workload_kind().is_some() => None,
            None => self.problem_by_condition(),
        };
        let failure = (failed == Ok(true)).then(|| "has `failed`".to_owned());
        let problem = failure.or(unhealthy).or(updated.clone().err()).or(failed.clone().err());
        Judgement { updated, problem, failed: failed == Ok(true) }
    }

    fn why_not_believed(&self) -> Option<String> {
        if self.metadata.deletion_timestamp.is_some() {
            return Some("is being deleted".to_owned());
        }
        let (status, generation) = (&self.json["status"], self.metadata.generation);
        let conditions = status["conditions"].as_array().into_iter().flatten();
        let conditions =
            conditions.filter(|it| HEALTH_CONDITIONS.iter().any(|kind| it["type"] == *kind));
        // Some operators write the number as a text.
        let number = |it: &Value| it.as_i64().or_else(|| it.as_str()?.parse().ok());
        let observed =
            conditions.chain([status]).filter_map(|it| number(&it["observedGeneration"]));
        let behind = observed.min().filter(|observed| *observed < generation)?;
        Some(format!("has a status of generation {behind}, and is at {generation}"))
    }

    fn problem_by_condition(&self) -> Option<String> {
        let conditions =
            Conditions::deserialize(&self.json["status"]["conditions"]).unwrap_or_default();
        match HEALTH_CONDITIONS.iter().find_map(|kind| conditions.get(kind)) {
            Some(it) if it.status == "True" => None,
            Some(it) => Some(format!("is not {} ({})", it.kind, it.describe())),
            None => {
                Some("has no Ready or Available condition, and no `healthy` is given".to_owned())
            }
        }
    }

    /// The node that a Pod runs on, that a Machine stands for, or that a Node is.
    pub fn host(&self, entry: &TrackEntry) -> Option<&str> {
        let own = (entry.reference().kind == "Node").then_some(self.metadata.name.as_str());
        own.or(self.json["spec"]["nodeName"].as_str())
            .or(self.json["status"]["nodeRef"]["name"].as_str())
    }
}

/// What one entry matches now.
#[derive(Clone, Copy)]
pub struct EntryObjects<'a> {
    pub entry: &'a TrackEntry,
    pub index: usize,
    pub snapshot: &'a Snapshot,
}

impl<'a> EntryObjects<'a> {
    pub fn source(self) -> Source {
        let selector = self.entry.selector.as_deref().unwrap_or_default();
        let collection = self.entry.reference().collection().labelled(selector);
        let purpose = SourcePurpose::Tracked(self.index);
        Source::new::<TrackedObject>(purpose, collection, "the tracked {kind} objects")
    }

    pub fn all(self) -> impl Iterator<Item = &'a TrackedObject> {
        self.snapshot.all(&self.source())
    }

    pub fn judged(self) -> impl Iterator<Item = (&'a TrackedObject, &'a Judgement)> {
        self.all().map(move |it| (it, it.judgement(self.entry)))
    }

    pub fn count(self, wanted: impl Fn(&Judgement) -> bool) -> u32 {
        u32::try_from(self.judged().filter(|(_, it)| wanted(it)).count()).unwrap_or(u32::MAX)
    }

    /// What these expressions saw of the object, to follow a message. A Secret's values are not shown.
    pub fn values(self, object: &TrackedObject, expressions: &[&Option<Expression>]) -> String {
        let shown = expressions
            .iter()
            .copied()
            .flatten()
            .filter(|_| self.entry.reference().kind != "Secret");
        let values = BTreeSet::from_iter(shown.flat_map(|it| it.values_in(&object.json)));
        if values.is_empty() {
            String::new()
        } else {
            format!(" ({})", Redacted::new(Vec::from_iter(values).join(", ")))
        }
    }

    /// The total never falls below the baseline's, so an object that goes is not progress.
    pub fn progress(self, baseline: &EntryBaseline) -> Option<Progress> {
        let updated = self.count(|it| it.updated == Ok(true) && it.problem.is_none());
        let total = self.count(|_| true).max(baseline.count);
        self.entry.updated.as_ref().map(|_| Progress { updated, total })
    }

    /// `direction` is `None` before the first request.
    pub fn component(
        self,
        baseline: &EntryBaseline,
        direction: Option<Direction>,
    ) -> ComponentStatus {
        let present = self.count(|_| true);
        let missing = (present < baseline.count)
            .then(|| format!("only {present} of {} exist", baseline.count));
        let unhealthy = self.judged().filter_map(|(object, it)| {
            Some(format!("{} {}", object.metadata.name, it.problem.as_ref()?))
        });
        let problems = Vec::from_iter(missing.into_iter().chain(unhealthy));
        let wants_updated = self.entry.updated.is_some() && direction != Some(Direction::Rollback);
        let behind = self.judged().filter(|(_, it)| it.updated == Ok(!wants_updated));
        let behind = Vec::from_iter(behind.map(|(object, _)| object.metadata.name.clone()));
        let progress = self.progress(baseline);
        let pending = match (behind.is_empty(), problems.is_empty()) {
            (false, _) => Some(PendingReason::Behind(vec![join_first(&behind, 3, ", ")])),
            (true, false) => Some(PendingReason::Unavailable),
            (true, true) => None,
        };
        ComponentStatus {
            name: self.entry.to_string(),
            counted: true,
            version: progress.map(|it| format!("{} of {} updated", it.updated, it.total)),
            updated: progress.is_some_and(|it| it.updated == it.total),
            updating: direction.is_some() && progress.is_some() && !problems.is_empty(),
            available: Some(self.count(|it| it.problem.is_none()) > 0),
            degraded: Some(self.count(|it| it.failed) > 0),
            progressing: Some(!problems.is_empty()),
            message: truncate(&join_first(&problems, 3, "; ")),
            pending,
            since: None,
        }
    }
}
