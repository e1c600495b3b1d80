//! The objects that were read from each source. Older copies from a stale API server are ignored.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use jiff::Timestamp;

use super::memo::WorkloadMemo;
use super::source_objects::SourceObjects;
use super::{ChangedNodes, HealthIndex, Source, SourcePurpose};
use crate::cluster::objects::{
    Metadata, Node, NodeSummary, Object, Pod, RenderedUpgrade, TypedObject, WorkloadId,
    WorkloadObject, parse_resource_version,
};
use crate::common::time::after;

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct ReadError {
    pub since: Timestamp,
    /// The server answered 401 or 403.
    pub denied: bool,
    /// The cause is on our side: a denial, a rate limit, or something on this machine.
    pub ours: bool,
    pub message: String,
}

#[derive(Debug, Default)]
pub struct Snapshot {
    tables: BTreeMap<Source, SourceObjects>,
    read_errors: BTreeMap<Source, ReadError>,
    /// Our own objects as they were last seen, even if they have been deleted since.
    last_seen: BTreeMap<Source, Object>,
    /// Caches results that depend only on one workload, its pods and its namespace's Events.
    pub memo: WorkloadMemo,
    /// When we last began to list every source. Watch events do not count.
    pub verified_at: Option<Timestamp>,
    /// The API server's clock at the last read.
    pub server_time: Option<Timestamp>,
    /// This process's clock, as of the last change.
    pub now: Timestamp,
    /// The optional resources that RBAC does not let us read.
    pub unread: BTreeSet<String>,
    /// The sources in which we missed changes. Cleared once that is in the journal.
    pub missed: BTreeSet<Source>,
    pub changed_nodes: ChangedNodes,
    /// Describes an object whose resource version went backwards. Cleared once in the journal.
    pub regressed: Option<String>,
    /// The readable sources that refuse our writes, and for how long. The latest attempt is last.
    pub refused_writes: Vec<(Source, Duration)>,
    /// What the target's programs say that the next upgrade will do, or why they could not.
    pub rendered: Option<Result<RenderedUpgrade, String>>,
    pub rendered_at: Option<Timestamp>,
}

impl Snapshot {
    /// Discounts a jump of the clock, so that it does not count as time that pods took to start.
    pub fn discount_clock_jump(&mut self, jump: Duration) {
        let objects = self.tables.values_mut().flat_map(|table| table.objects.values_mut());
        for pod in objects.filter_map(|object| object.as_type_mut::<Pod>()) {
            pod.first_seen = after(pod.first_seen, jump);
        }
    }

    /// Returns false, and changes nothing, for a list that is older than what is known.
    pub fn replace(&mut self, source: &Source, objects: Vec<Object>, version: &str) -> bool {
        let listed = parse_resource_version(version);
        if listed.is_some() && self.tables.get(source).is_some_and(|table| listed < table.newest) {
            return false;
        }
        self.memo.mark_changed(source);
        self.changed_nodes.listed |= source.purpose == SourcePurpose::AllNodes;
        let earlier = self.tables.remove(source);
        if let Some(earlier) = &earlier {
            self.missed.extend(earlier.differs_from(&objects).then(|| source.clone()));
            if let Some((name, was, is)) = earlier.find_version_regression(&objects) {
                let change = format!("{name} was at resource version {was} and is at {is}");
                self.regressed = Some(format!("in {source}, {change}"));
            }
        }
        objects.iter().for_each(|object| self.remember_own_object(source, object));
        let table = SourceObjects::from_list(objects, listed, earlier, self.now);
        self.tables.insert(source.clone(), table);
        self.read_errors.remove(source);
        true
    }

    /// Whether this list holds changes that the source's watch has not brought yet.
    pub fn is_behind_list(&self, source: &Source, objects: &[Object], version: &str) -> bool {
        let listed = parse_resource_version(version);
        let table = self.tables.get(source);
        table.is_some_and(|table| listed >= table.newest && table.differs_from(objects))
    }

    pub fn retain(&mut self, wanted: impl Fn(&Source) -> bool) {
        for (source, _) in self.tables.extract_if(.., |source, _| !wanted(source)) {
            self.memo.mark_changed(&source);
        }
        self.read_errors.retain(|source, _| wanted(source));
    }

    fn remember_own_object(&mut self, source: &Source, object: &Object) {
        if source.purpose == SourcePurpose::OwnConfigMap {
            self.last_seen.insert(source.clone(), object.clone());
        }
    }

    /// One of our own objects, or its last copy if it has been deleted.
    pub fn last_seen<T: TypedObject>(&self, source: &Source) -> Option<&T> {
        self.first_object(source).or_else(|| self.last_seen.get(source)?.as_type())
    }

    /// The last of these pods of ours to be deleted, as its kubelet left it.
    pub fn last_deleted_pod(&self, source: &Source) -> Option<&Pod> {
        self.last_seen.get(source)?.as_type()
    }

    /// Whether this is a node whose judged fields have not changed, as after a heartbeat.
    pub fn is_unchanged_node(&self, source: &Source, object: &Object) -> bool {
        let Some(node) = object.as_type::<NodeSummary>() else { return false };
        self.get::<NodeSummary>(source, &node.metadata.name).is_some_and(|known| {
            (known.trouble, known.scaling_down) == (node.trouble, node.scaling_down)
        })
    }

    pub fn put(&mut self, source: &Source, object: Object) {
        let is_changed_node =
            source.purpose == SourcePurpose::AllNodes && !self.is_unchanged_node(source, &object);
        self.remember_own_object(source, &object);
        if let Some(table) = self.tables.get_mut(source)
            && table.accept_version(object.meta())
        {
            self.memo.mark_changed(source);
            self.changed_nodes.names.extend(is_changed_node.then(|| object.meta().name.clone()));
            table.insert(object, self.now);
        }
    }

    pub fn delete(&mut self, source: &Source, object: &Object) {
        if let Some(table) = self.tables.get_mut(source)
            && table.accept_version(object.meta())
        {
            self.memo.mark_changed(source);
            let name = &object.meta().name;
            table.remove(name);
            if source.purpose == SourcePurpose::AllNodes {
                self.changed_nodes.names.insert(name.clone());
            } else if source.purpose == SourcePurpose::FaultPods {
                self.last_seen.insert(source.clone(), object.clone());
            }
        }
    }

    /// If the source already has an error, keeps that error's `since`.
    pub fn set_read_error(&mut self, source: &Source, mut error: ReadError) {
        if let Some(earlier) = self.read_errors.get(source) {
            error.since = earlier.since;
        }
        self.read_errors.insert(source.clone(), error);
    }

    pub fn clear_read_error(&mut self, source: &Source) -> bool {
        self.read_errors.remove(source).is_some()
    }

    pub fn has_read_error(&self, source: &Source) -> bool {
        self.read_errors.contains_key(source)
    }

    pub fn read_errors(&self) -> impl Iterator<Item = (&Source, &ReadError)> {
        self.read_errors.iter()
    }

    /// A failing source that has never been read, so that its objects would seem to be missing.
    pub fn never_read(&self) -> Option<(&Source, &ReadError)> {
        self.read_errors().find(|(source, _)| !self.has_read(source))
    }

    /// The resource version from which a watch of these sources misses nothing. `None` if they must be
    /// listed first, because replaying a known change could revive a deleted object.
    pub fn watch_start_version(&self, sources: &[Source]) -> Option<String> {
        let listed = self.tables.get(sources.first()?)?.listed?;
        let versions = |source| self.tables.get(source).map(|table| (table.listed, table.newest));
        let is_as_listed = |source| versions(source) == Some((Some(listed), Some(listed)));
        sources.iter().all(is_as_listed).then(|| listed.to_string())
    }

    pub fn newest(&self, source: &Source) -> Option<u64> {
        self.tables.get(source)?.newest
    }

    pub fn has_read(&self, source: &Source) -> bool {
        self.tables.contains_key(source)
    }

    pub fn sources(&self) -> impl Iterator<Item = &Source> {
        self.tables.keys()
    }

    pub fn objects(&self, source: &Source) -> impl Iterator<Item = &Object> + use<'_> {
        self.tables.get(source).into_iter().flat_map(|table| table.objects.values())
    }

    pub fn object_count(&self, source: &Source) -> usize {
        self.tables.get(source).map_or(0, |table| table.objects.len())
    }

    pub fn metadata(&self, source: &Source) -> impl Iterator<Item = &Metadata> + use<'_> {
        self.objects(source).map(|object| object.meta())
    }

    pub fn all<T: TypedObject>(&self, source: &Source) -> impl Iterator<Item = &T> + use<'_, T> {
        self.objects(source).filter_map(|object| object.as_type())
    }

    pub fn get<T: TypedObject>(&self, source: &Source, name: &str) -> Option<&T> {
        self.tables.get(source)?.get(name)
    }

    pub fn first_object<T: TypedObject>(&self, source: &Source) -> Option<&T> {
        self.all(source).next()
    }

    pub fn health_index(&self, source: &Source) -> &HealthIndex {
        static EMPTY: HealthIndex =
            HealthIndex { unwell_nodes: BTreeSet::new(), components: BTreeMap::new() };
        self.tables.get(source).and_then(|table| table.health_index.as_deref()).unwrap_or(&EMPTY)
    }

    /// Every source except those of single workloads, of which there may be thousands.
    pub fn non_workload_sources(&self) -> impl Iterator<Item = &Source> {
        self.non_workload_tables().map(|(source, _)| source)
    }

    fn non_workload_tables(&self) -> impl Iterator<Item = (&Source, &SourceObjects)> {
        let before = self.tables.iter().take_while(|(source, _)| {
            source.workload_id().is_none() && source.purpose < SourcePurpose::SharedByWorkloads
        });
        before.chain(self.tables.range(Source::lower_bound(SourcePurpose::SharedByWorkloads)..))
    }

    /// The workloads that are read and exist.
    pub fn workloads(&self) -> impl Iterator<Item = (&WorkloadId, &WorkloadObject)> {
        self.tables.iter().filter_map(|(source, table)| match &source.purpose {
            SourcePurpose::Workload(id) => Some((id, table.objects.values().next()?.as_type()?)),
            _ => None,
        })
    }

    fn copies_of_node<'a>(&'a self, name: &str) -> impl Iterator<Item = (&'a Source, &'a Node)> {
        self.non_workload_tables()
            .filter_map(move |(source, table)| Some((source, table.get(name)?)))
    }

    /// The newest copy, since a node can be in several sources.
    pub fn node(&self, name: &str) -> Option<&Node> {
        let copies = self.copies_of_node(name).map(|(_, node)| node);
        copies.max_by_key(|node| node.metadata.version())
    }

    /// Whether a selector matches the node, so that it need not be read by name.
    pub fn lists_node(&self, name: &str) -> bool {
        self.copies_of_node(name).any(|(source, _)| source.purpose != SourcePurpose::SingleNode)
    }

    /// The pods that this workload's selector matches, grouped by their summary.
    pub fn pods_by_summary(&self, id: &WorkloadId) -> impl Iterator<Item = PodGroup<'_>> + use<'_> {
        let bound = Source::lower_bound(SourcePurpose::WorkloadPods(id.clone()));
        let next = self.tables.range(&bound..).next();
        let found = next.filter(|(source, _)| source.purpose == bound.purpose);
        found.into_iter().flat_map(|(_, table)| {
            let groups = table.pods_by_summary.values();
            groups
                .filter_map(|names| Some(PodGroup { pod: table.get(names.last()?)?, names, table }))
        })
    }
}

/// Pods that have the same summary.
#[derive(Clone, Copy)]
pub struct PodGroup<'a> {
    /// One pod of the group.
    pub pod: &'a Pod,
    names: &'a BTreeSet<String>,
    table: &'a SourceObjects,
}

impl<'a> PodGroup<'a> {
    pub fn count(self) -> u32 {
        u32::try_from(self.names.len()).unwrap_or(u32::MAX)
    }

    pub fn pods(self) -> impl Iterator<Item = &'a Pod> {
        self.names.iter().filter_map(move |name| self.table.get(name))
    }
}
