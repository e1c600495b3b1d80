//! Objects that come and go beside as many healthy ones as the round began with. That is normal life.
//!
//! Such an object does not break a settle period while it starts or is being deleted. A leg, and the
//! verdict, wait only for those that were there when they would otherwise have ended.

use std::collections::{BTreeMap, BTreeSet};
use std::mem::take;
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use parking_lot::Mutex;

use super::objects::MatchedObjects;
use super::{EntryBaseline, TrackedObject};
use crate::common::time::{after, between};
use crate::journal::{LegNumber, Round};

/// When a round begins, an object of this age may still be starting.
const JUST_CREATED: Duration = Duration::from_secs(15);
/// Objects that were created closer together than this are of one batch.
const SAME_BATCH: Duration = Duration::from_secs(2);

#[derive(Debug, Clone, Copy)]
enum Stage {
    /// It has not yet been seen healthy and at the leg's goal.
    Starting(Timestamp),
    Started,
    Leaving(Timestamp),
}

#[derive(Debug, Default)]
struct SeenOfEntry {
    /// By UID.
    stages: BTreeMap<String, Stage>,
    /// An object went without ever being healthy, and none has turned healthy since.
    last_start_failed: bool,
}

#[derive(Debug, Default)]
struct Seen {
    leg: Option<(u64, LegNumber)>,
    /// By the entry's index.
    entries: BTreeMap<usize, SeenOfEntry>,
    /// Since when the leg has waited for nothing but such objects.
    otherwise_done: Option<Timestamp>,
}

/// What this process has seen of the tracked objects in the current leg. Its clones are the same store.
#[derive(Debug, Clone, Default)]
pub struct NewcomerLog(Arc<Mutex<Seen>>);

/// An object that is starting or being deleted.
pub struct ObjectInTransit {
    pub uid: String,
    pub since: Timestamp,
    pub problem: String,
}

impl NewcomerLog {
    /// Empty unless enough other objects are healthy.
    pub fn objects_in_transit(
        &self,
        objects: MatchedObjects,
        baseline: &EntryBaseline,
        round: &Round,
    ) -> Vec<ObjectInTransit> {
        let now = objects.snapshot.now;
        let leg = round.last_request().map(|request| (round.plan.number, request.step));
        let wants_updated = objects.entry.updated.is_some() && !round.is_going_back();
        let mut seen = self.0.lock();
        if seen.leg != leg {
            *seen = Seen { leg, ..Seen::default() };
        }
        let seen = seen.entries.entry(objects.index).or_default();
        let mut earlier = take(&mut seen.stages);
        let mut in_transit = Vec::new();
        let mut healthy = 0;
        for (object, judgement) in objects.with_judgements() {
            let metadata = &object.metadata;
            let is_well = judgement.problem.is_none() && judgement.updated == Some(wants_updated);
            let is_deleted = metadata.deletion_timestamp.is_some();
            let before = earlier.remove(&metadata.uid);
            let stage = match before {
                _ if is_well => Stage::Started,
                Some(Stage::Started) | None if is_deleted => Stage::Leaving(now),
                Some(stage) => stage,
                None => Stage::Starting(now),
            };
            if is_well {
                healthy += 1;
                seen.last_start_failed &= matches!(before, Some(Stage::Started));
            }
            seen.stages.insert(metadata.uid.clone(), stage);
            let is_wrong = judgement.failed || judgement.updated == Some(true) && !wants_updated;
            if let Stage::Starting(since) | Stage::Leaving(since) = stage
                && !is_wrong
                && judgement.over_budget.is_none()
                && judgement.questions.is_empty()
            {
                let problem = judgement.problem.as_deref().unwrap_or("is not `updated`");
                let kind = objects.entry.reference().kind;
                let problem = format!("{kind} {} {problem}", metadata.name);
                in_transit.push(ObjectInTransit { uid: metadata.uid.clone(), since, problem });
            }
        }
        seen.last_start_failed |= earlier.values().any(|stage| matches!(stage, Stage::Starting(_)));
        if healthy < baseline.count || seen.last_start_failed { Vec::new() } else { in_transit }
    }

    /// Since when `is_done` has held in this leg.
    pub fn otherwise_done_since(&self, is_done: bool, now: Timestamp) -> Option<Timestamp> {
        let mut seen = self.0.lock();
        seen.otherwise_done = is_done.then(|| seen.otherwise_done.unwrap_or(now));
        seen.otherwise_done
    }
}

fn is_leftover(object: &TrackedObject, kind: &str) -> bool {
    let phase = object.json["status"]["phase"].as_str();
    object.metadata.deletion_timestamp.is_some()
        || kind == "Pod" && matches!(phase, Some("Failed" | "Succeeded"))
}

impl MatchedObjects<'_> {
    /// The UIDs of the objects that are being deleted, and of the pods that have ended without being
    /// `healthy`. It is empty if there are no others.
    pub fn leftovers(self) -> BTreeSet<String> {
        let kind = self.entry.reference().kind;
        let leftovers = self.all().filter(|object| {
            is_leftover(object, &kind) && object.cached_judgement(self.entry).problem.is_some()
        });
        let uids = BTreeSet::from_iter(leftovers.map(|object| object.metadata.uid.clone()));
        if uids.len() < self.all().count() { uids } else { BTreeSet::new() }
    }

    /// The UIDs of the objects that a round does not begin with: the leftovers, and those that have just
    /// joined healthy ones and are still starting.
    pub fn not_established(self) -> BTreeSet<String> {
        let mut uids = self.leftovers();
        if !self.entry.judges_objects() {
            return uids;
        }
        let now = self.snapshot.server_time.unwrap_or(self.snapshot.now);
        let healthy = self.with_judgements().filter(|(_, judgement)| judgement.problem.is_none());
        let oldest = healthy.filter_map(|(object, _)| object.metadata.creation_timestamp).min();
        let starting = self.with_judgements().filter(|(object, judgement)| {
            let times = object.metadata.creation_timestamp.zip(oldest);
            let is_recent = times.is_some_and(|(created, oldest)| {
                created >= after(oldest, SAME_BATCH) && between(created, now) <= JUST_CREATED
            });
            is_recent && judgement.problem.is_some() && !judgement.failed
        });
        uids.extend(starting.map(|(object, _)| object.metadata.uid.clone()));
        uids
    }
}
