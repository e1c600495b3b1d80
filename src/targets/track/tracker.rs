//! The entries of `upgrade.track`, what they read, and what they match when a round begins.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use parking_lot::Mutex;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize, Serializer};

use super::answers::QUICK_BUDGET;
use super::baseline::{TrackerPlan, workload_baselines};
use super::budget::FULL_BUDGET;
use super::entry::TrackEntry;
use super::expression::{self, MAX_PATTERN_BYTES};
use super::newcomers::NewcomerLog;
use super::objects::MatchedObjects;
use super::versions::HashKey;
use super::workload_plan::{baseline_workloads, rendered};
use super::{
    EntryBaseline, Question, Queue, TrackedBaseline, VersionsBaseline, baseline, progress_workloads,
};
use crate::cluster::objects::{
    Collection, Metadata, NamespaceSet, Permission, WorkloadId, WorkloadKind,
};
use crate::cluster::snapshot::{Snapshot, Source};
use crate::common::text::join_first;
use crate::config::{Field, InvalidValue, KeyError};
use crate::health::topology::Topology;
use crate::health::workloads::WORKLOAD;
use crate::journal::{Release, RoundPlan, TargetState};
use crate::targets::rollout::rollout_sources;

/// Each entry has a watch of its own.
const MAX_ENTRIES: usize = 100;
/// For `updated` on all objects together, since the rollback waits for those answers.
const PROGRESS_BUDGET: u64 = 4 * FULL_BUDGET;

#[derive(Debug, Clone, Default, Deserialize, JsonSchema)]
#[serde(transparent)]
pub struct Tracker {
    entries: Vec<TrackEntry>,
    /// The workloads that the target gives new images itself. Beside those, others are only watched.
    #[serde(skip)]
    pub beside: BTreeSet<WorkloadId>,
    /// The key that the cluster keeps for the run, once it has been read.
    #[serde(skip)]
    shared_key: Arc<Mutex<Option<HashKey>>>,
    #[serde(skip)]
    pub(super) newcomers: NewcomerLog,
}

impl Serialize for Tracker {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        to.collect_seq(self.entries.iter().map(TrackEntry::settings_line))
    }
}

/// Deleting frees a StatefulSet whose broken pod blocks the rollback.
pub fn permission_to_delete_pods(namespace: &str) -> Permission {
    Permission::new(&["delete"], Collection::PODS.within(namespace))
}

/// A round keeps the workloads that it began with, even if the upgrade changes their labels.
pub fn baseline_sources(plan: &RoundPlan, known: &Snapshot) -> impl Iterator<Item = Source> {
    workload_baselines(plan).iter().flat_map(|workload| rollout_sources(&workload.id, known))
}

impl Tracker {
    pub fn for_deployments(namespace: &str, names: &[String]) -> Self {
        let entries = names.iter().map(|name| TrackEntry::for_deployment(namespace, name));
        Self { entries: entries.collect(), ..Self::default() }
    }

    /// `updated` is an expression, as in a drill file.
    pub fn for_static_pods<'a>(
        components: impl Iterator<Item = &'a str>,
        updated: &str,
    ) -> Result<Self, InvalidValue> {
        let updated = expression::parse(updated)?;
        let entries =
            components.map(|component| TrackEntry::for_static_pods(component, updated.clone()));
        Ok(Self { entries: entries.collect(), ..Self::default() })
    }

    pub fn is_empty(&self) -> bool {
        self.entries.is_empty()
    }

    pub fn validate(&self, upgrade: &Field) -> Result<(), KeyError> {
        let list = upgrade.key("track");
        let mut seen = BTreeSet::new();
        if self.entries.len() > MAX_ENTRIES {
            let cause = format!("the list is past the limit of {MAX_ENTRIES} entries");
            return Err(list.refuse(cause, "match several objects with one `selector`"));
        }
        for (index, entry) in self.entries.iter().enumerate() {
            entry.validate(&list.item(index))?;
            if !seen.insert(entry.to_string()) {
                let fix = "join the expressions of both entries with &&";
                return Err(list.item(index).refuse(format!("{entry} is listed twice"), fix));
            }
        }
        let expressions = self.entries.iter().flat_map(TrackEntry::expressions);
        if expressions.map(|expression| expression.pattern_bytes).sum::<u64>() > MAX_PATTERN_BYTES {
            let cause = "the regular expressions of all entries are too large together";
            return Err(list.refuse(cause, "lower the counts in their {…}"));
        }
        Ok(())
    }

    /// For a target, named by `key`, that has no other way to know how far it is.
    pub fn require_progress_entry(&self, upgrade: &Field, key: &str) -> Result<(), KeyError> {
        let shows_progress =
            |entry: &TrackEntry| entry.updated.is_some() || entry.workload_kind().is_some();
        if self.entries.is_empty() {
            let fix = "add what changes, like `track: [{kind: Deployment, namespace: shop}]`";
            Err(upgrade.key(key).refuse(format!("`{key}` needs `track`"), fix))
        } else if !self.entries.iter().any(shows_progress) {
            let fix = "give an entry `updated`, like self.status.version == \"2\"";
            Err(upgrade.key("track").refuse("no entry shows the upgrade's progress", fix))
        } else {
            Ok(())
        }
    }

    pub(super) fn entries<'a>(
        &'a self,
        snapshot: &'a Snapshot,
    ) -> impl Iterator<Item = MatchedObjects<'a>> {
        let entries = self.entries.iter().enumerate();
        entries.map(move |(index, entry)| MatchedObjects { entry, index, snapshot, left_out: None })
    }

    fn listed_workloads(&self, snapshot: &Snapshot) -> BTreeSet<WorkloadId> {
        let mut ids = BTreeSet::new();
        for objects in self.entries(snapshot) {
            let Some(kind) = objects.entry.workload_kind() else { continue };
            for Metadata { namespace, name, .. } in snapshot.metadata(&objects.source()) {
                ids.insert(WorkloadId { kind, namespace: namespace.clone(), name: name.clone() });
            }
        }
        &ids - &self.beside
    }

    pub fn sources(&self, known: &Snapshot) -> Vec<Source> {
        let mut workloads = self.listed_workloads(known);
        workloads
            .extend(rendered(known).iter().flat_map(|upgrade| upgrade.workloads.keys().cloned()));
        let workload_sources = workloads.iter().flat_map(|id| rollout_sources(id, known));
        self.entries(known).map(MatchedObjects::source).chain(workload_sources).collect()
    }

    /// The namespaces of what is tracked, and the target's `own`. To track the nodes or the control plane's
    /// pods is to upgrade the platform.
    pub fn namespaces(&self, plan: &RoundPlan, own: &str) -> NamespaceSet {
        if self.entries.iter().any(TrackEntry::tracks_platform) {
            return NamespaceSet::AllButThePlatforms;
        }
        let of_entries = self.entries.iter().map(|entry| entry.reference().namespace);
        let of_workloads =
            workload_baselines(plan).iter().map(|workload| workload.id.namespace.clone());
        NamespaceSet::from_names(of_entries.chain(of_workloads).chain([own.to_owned()]))
    }

    pub fn permissions(&self) -> Vec<Permission> {
        let is_set = |entry: &&TrackEntry| entry.workload_kind() == Some(WorkloadKind::StatefulSet);
        let sets = self.entries.iter().filter(is_set);
        sets.map(|entry| permission_to_delete_pods(&entry.reference().namespace)).collect()
    }

    pub fn plan(&self, snapshot: &Snapshot, from: Release, to: Release) -> RoundPlan {
        let topology = Topology::from_snapshot(snapshot);
        let beside_workloads = !self.beside.is_empty();
        let listed = self.listed_workloads(snapshot);
        let workloads = baseline_workloads(snapshot, &listed, self.is_empty(), beside_workloads);
        let key = self.shared_key.lock().clone().unwrap_or_else(HashKey::process_local);
        let entry = |objects: MatchedObjects| {
            let leftovers = objects.leftovers();
            let not_established = objects.not_established();
            let objects = objects.without(&not_established);
            let generation_lags =
                objects.all().any(|object| object.describe_generation_lag().is_some());
            let hosts = objects.all().filter_map(|object| object.node_name(objects.entry));
            let masters = hosts.filter(|host| topology.includes(host)).map(str::to_owned).collect();
            let versions = objects.entry.updated.as_ref().map(|_| objects.versions_baseline(&key));
            let count = objects.count_where(|_| true);
            EntryBaseline { count, masters, versions, leftovers, generation_lags }
        };
        let pods =
            workloads.iter().filter(|workload| workload.counted).map(|workload| workload.replicas);
        let entries = Vec::from_iter(self.entries(snapshot).map(entry));
        let objects = entries.iter().filter(|entry| entry.versions.is_some());
        let size = pods.chain(objects.map(|entry| entry.count)).fold(0, u32::saturating_add);
        let component_kind = if workloads.is_empty() { "object" } else { WORKLOAD }.to_owned();
        let tracked = TrackedBaseline { workloads, entries, beside_workloads };
        RoundPlan {
            from,
            to,
            size,
            component_kind,
            reverses_at_once: true,
            target_state: TargetState::new(&TrackerPlan { tracked: Some(tracked) }),
            ..RoundPlan::default()
        }
    }

    /// Without this, what is hashed cannot be compared after a resume.
    pub fn set_hash_key(&self, key: Option<String>) {
        *self.shared_key.lock() = key.map(HashKey);
    }

    /// Whether a round that began now would store a hash.
    pub fn needs_hash_key(&self, snapshot: &Snapshot) -> bool {
        let key = HashKey::process_local();
        self.entries(snapshot).any(|objects| objects.versions_baseline(&key).key.is_some())
    }

    /// The key that the baseline's hashes were made with, if it is at hand.
    pub(super) fn hash_key_for(&self, baseline: &VersionsBaseline) -> Option<HashKey> {
        let shared = self.shared_key.lock().clone();
        let mut keys = shared.into_iter().chain([HashKey::process_local()]);
        keys.find(|key| Some(key.id()) == baseline.key)
    }

    /// Whether each object that is judged is healthy, by its UID. Workloads are not among them.
    pub fn object_health(&self, snapshot: &Snapshot) -> BTreeMap<String, bool> {
        let judged = self.entries(snapshot).filter(|objects| objects.entry.judges_objects());
        let objects = judged.flat_map(MatchedObjects::with_judgements);
        objects
            .map(|(object, judgement)| (object.metadata.uid.clone(), judgement.problem.is_none()))
            .collect()
    }

    pub fn has_expressions(&self) -> bool {
        self.entries.iter().flat_map(TrackEntry::expressions).next().is_some()
    }

    pub fn is_over_budget(&self, snapshot: &Snapshot) -> bool {
        let mut entries = self.entries(snapshot).filter(|objects| objects.entry.judges_objects());
        entries.any(|objects| objects.count_where(|judgement| judgement.over_budget.is_some()) > 0)
    }

    /// What has to be evaluated on another thread, each with its budget.
    pub fn pending_evaluations(&self, snapshot: &Snapshot, queue: Queue) -> Vec<(Question, u64)> {
        let counted = self.entries(snapshot).filter(|objects| objects.entry.updated.is_some());
        let counted = counted.map(|objects| objects.all().count() as u64).sum::<u64>();
        let share = (PROGRESS_BUDGET / counted.max(1)).clamp(QUICK_BUDGET, FULL_BUDGET);
        let budget = if queue == Queue::Updated { share } else { FULL_BUDGET };
        let mut open = Vec::new();
        for objects in self.entries(snapshot).filter(|objects| objects.entry.judges_objects()) {
            let is_counted = objects.entry.updated.is_some();
            for (_, judgement) in objects.with_judgements() {
                let questions = judgement.questions.iter();
                let queued =
                    questions.filter(|question| Queue::for_question(question, is_counted) == queue);
                open.extend(queued.map(|question| (question.clone(), budget)));
            }
        }
        open
    }

    /// Without this, a long run would keep answers for every object that a round has replaced.
    pub fn forget_deleted_objects(&self, snapshot: &Snapshot) {
        for objects in self.entries(snapshot) {
            let names = BTreeSet::from_iter(objects.all().map(|object| &*object.metadata.name));
            objects.entry.answers.retain_objects(|name| names.contains(name));
        }
    }

    pub(super) fn progress_component_names(&self, plan: &RoundPlan) -> Vec<String> {
        let entries = self.entries.iter().filter(|entry| entry.updated.is_some());
        let workloads = progress_workloads(plan).map(ToString::to_string);
        workloads.chain(entries.map(TrackEntry::component_name)).collect()
    }

    pub fn describe(&self, plan: &RoundPlan) -> String {
        let names = self.progress_component_names(plan);
        if names.is_empty() {
            return "no pod changes".to_owned();
        }
        format!("progress is {} pods or objects of {}", plan.size, join_first(&names, 5, ", "))
    }

    /// The masters that host a tracked object in mid-change, or have lost theirs without a successor.
    pub fn masters_being_changed(&self, snapshot: &Snapshot, plan: &RoundPlan) -> Vec<String> {
        let topology = Topology::from_snapshot(snapshot);
        let mut changing = BTreeSet::new();
        let baselines = baseline(plan).into_iter().flat_map(|baseline| &baseline.entries);
        for (objects, baseline) in self.entries(snapshot).zip(baselines) {
            let objects = objects.without(&baseline.leftovers);
            let hosted =
                objects.all().filter_map(|object| Some((object.node_name(objects.entry)?, object)));
            let mut settled = BTreeSet::new();
            for (host, object) in hosted.filter(|(host, _)| topology.includes(host)) {
                let judgement = object.cached_judgement(objects.entry);
                let is_known = judgement.questions.is_empty() && judgement.over_budget.is_none();
                if is_known && judgement.problem.is_none() {
                    settled.insert(host);
                } else {
                    changing.insert(host);
                }
            }
            let had_one = baseline.masters.iter().map(String::as_str);
            changing
                .extend(had_one.filter(|host| topology.includes(host) && !settled.contains(host)));
        }
        changing.into_iter().map(str::to_owned).collect()
    }
}
