//! What one entry matches, of any kind, and how far that has got.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::answers::ExpressionKey;
use super::entry::TrackEntry;
use super::expression::Expression;
use super::judgement::Judgement;
use super::{EntryBaseline, TrackedObject};
use crate::cluster::snapshot::{Snapshot, Source, SourcePurpose};
use crate::common::redact::redact_values;
use crate::common::saturating_u32;
use crate::common::text::{join_first, truncate};
use crate::journal::{ComponentStatus, Direction, PendingReason, Progress, Round};

/// What one entry matches now.
#[derive(Clone, Copy)]
pub struct MatchedObjects<'a> {
    pub entry: &'a TrackEntry,
    pub index: usize,
    pub snapshot: &'a Snapshot,
    /// The UIDs of the objects that are passed over.
    pub left_out: Option<&'a BTreeSet<String>>,
}

impl<'a> MatchedObjects<'a> {
    pub fn without(self, uids: &'a BTreeSet<String>) -> Self {
        Self { left_out: Some(uids), ..self }
    }

    pub fn source(self) -> Source {
        let selector = self.entry.selector.as_deref().unwrap_or_default();
        let collection = self.entry.reference().collection().labelled(selector);
        let purpose = SourcePurpose::Tracked(self.index);
        Source::new::<TrackedObject>(purpose, collection, "the tracked {kind} objects")
    }

    pub fn all(self) -> impl Iterator<Item = &'a TrackedObject> {
        let all = self.snapshot.all::<TrackedObject>(&self.source());
        all.filter(move |object| {
            self.left_out.is_none_or(|uids| !uids.contains(&object.metadata.uid))
        })
    }

    pub fn with_judgements(self) -> impl Iterator<Item = (&'a TrackedObject, Arc<Judgement>)> {
        self.all().map(move |object| (object, object.cached_judgement(self.entry)))
    }

    pub fn count_where(self, wanted: impl Fn(&Judgement) -> bool) -> u32 {
        saturating_u32(self.with_judgements().filter(|(_, judgement)| wanted(judgement)).count())
    }

    /// What these expressions saw of the object, to follow a message. A Secret's values are not shown.
    pub fn describe_values(
        self,
        object: &TrackedObject,
        shown: impl IntoIterator<Item = &'a Arc<Expression>>,
    ) -> String {
        if self.entry.reference().kind == "Secret" {
            return String::new();
        }

        let mut json = object.json.clone();
        redact_values(&mut json);
        let values = BTreeSet::from_iter(
            shown.into_iter().flat_map(|expression| expression.describe_values(&json)),
        );
        if values.is_empty() {
            String::new()
        } else {
            format!(" ({})", Vec::from_iter(values).join(", "))
        }
    }

    /// The total never falls below the baseline's, so an object that goes is not progress. One that is
    /// being deleted is left out, or the share would lag for as long as old pods take to end.
    pub fn progress(self, baseline: &EntryBaseline) -> Option<Progress> {
        let updated = self.count_where(Judgement::is_updated_and_healthy);
        let staying = self.all().filter(|object| object.metadata.deletion_timestamp.is_none());
        let total = saturating_u32(staying.count()).max(baseline.count);
        self.entry.updated.as_ref().map(|_| Progress { updated, total })
    }

    /// Whether an object that counts has moved, is missing or is unwell. One on the node of a fault of
    /// ours is unwell because of that.
    pub fn is_changing(self, baseline: &EntryBaseline, round: &Round) -> bool {
        let hit = round.fault_in_flight().and_then(|fault| fault.intent.hit_node());
        let is_busy = |(object, judgement): (&TrackedObject, Arc<Judgement>)| {
            judgement.updated == Some(!round.is_going_back())
                || judgement.problem.is_some()
                    && (hit.is_none() || object.node_name(self.entry) != hit)
        };
        self.entry.updated.is_some()
            && (self.count_where(|_| true) < baseline.count || self.with_judgements().any(is_busy))
    }

    /// `direction` is `None` before the first request.
    pub fn component_status(
        self,
        baseline: &EntryBaseline,
        direction: Option<Direction>,
    ) -> ComponentStatus {
        let present = self.count_where(|_| true);
        let missing = (present < baseline.count)
            .then(|| format!("only {present} of {} exist", baseline.count));
        // An upgrade is complete only on answers. After the rollback, the settle period asks for them.
        let wants_updated = self.entry.updated.is_some() && direction != Some(Direction::Rollback);
        let unhealthy = self.with_judgements().filter_map(|(object, judgement)| {
            let over_budget = || judgement.describe_over_budget().filter(|_| wants_updated);
            let problem = judgement.problem.clone().or_else(over_budget)?;
            Some(format!("{} {problem}", object.metadata.name))
        });
        let problems = Vec::from_iter(missing.into_iter().chain(unhealthy));
        let behind = self
            .with_judgements()
            .filter(|(_, judgement)| judgement.updated == Some(!wants_updated));
        let behind = Vec::from_iter(behind.map(|(object, _)| object.metadata.name.clone()));
        let progress = self.progress(baseline);
        let is_awaited = |judgement: &Judgement| {
            let mut questions = judgement.questions.iter();
            questions.any(|question| wants_updated || question.key == ExpressionKey::Updated)
        };
        let pending = match (behind.is_empty(), problems.is_empty()) {
            (false, _) => Some(PendingReason::Behind(vec![join_first(&behind, 3, ", ")])),
            (true, false) => Some(PendingReason::Unavailable),
            (true, true) if self.count_where(is_awaited) > 0 => Some(PendingReason::Progressing),
            (true, true) => None,
        };
        ComponentStatus {
            name: self.entry.component_name(),
            counted: true,
            version: progress
                .map(|progress| format!("{} of {} updated", progress.updated, progress.total)),
            updated: progress.is_some_and(|progress| progress.updated == progress.total),
            updating: direction.is_some() && progress.is_some() && !problems.is_empty(),
            available: Some(self.count_where(|judgement| judgement.problem.is_none()) > 0),
            degraded: Some(self.count_where(|judgement| judgement.failed) > 0),
            progressing: Some(!problems.is_empty()),
            message: truncate(&join_first(&problems, 3, "; ")),
            pending,
            since: None,
        }
    }
}
