//! What is known of the cluster. It never moves backwards, whatever a stale replica sends.

mod source;
mod table;

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use jiff::Timestamp;
use serde::{Deserialize, Deserializer};

pub use self::source::{SavedAs, Source, roles};
use self::table::Table;
use super::{objects::*, state::Signal, time::after};
use crate::config::WorkloadId;

macro_rules! objects {
    ($($kind:ident from $sources:pat,)*) => {
        #[derive(Debug, Clone)]
        pub enum Object { $($kind(Box<$kind>),)* }

        impl Object {
            pub fn parse<'de, D: Deserializer<'de>>(source: &Source, from: D) -> Result<Self, D::Error> {
                match source { $($sources => Box::deserialize(from).map(Self::$kind),)* }
            }

            pub fn meta(&self) -> &Meta {
                match self { $(Self::$kind(object) => &object.metadata,)* }
            }

            pub fn meta_mut(&mut self) -> &mut Meta {
                match self { $(Self::$kind(object) => &mut object.metadata,)* }
            }
        }

        $(impl Kind for $kind {
            fn of(object: &Object) -> Option<&Self> {
                if let Object::$kind(object) = object { Some(object) } else { None }
            }
        })*
    };
}

pub trait Kind: 'static {
    fn of(object: &Object) -> Option<&Self>;
}

objects! {
    ClusterVersion from Source::Version,
    ClusterOperator from Source::Operators,
    Pool from Source::Pools,
    Infrastructure from Source::Infrastructure,
    Etcd from Source::Etcd,
    DisruptionBudget from Source::EtcdBudget,
    Node from Source::Role(_) | Source::Voters(_) | Source::Selected(_) | Source::Node(_),
    Lease from Source::Heartbeat(_),
    Pod from Source::EtcdPods | Source::ApiServerPods | Source::RebootPods(_) | Source::Pods(..),
    ConfigMap from Source::Control | Source::Checkpoint,
    Controller from Source::Workload(_),
    FailedCreate from Source::FailedCreates(_),
}

/// Why a source cannot be read.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Trouble {
    pub since: Timestamp,
    /// The server answered 401 or 403.
    pub denied: bool,
    /// The cause is on our side: a denial, a rate limit, or something on this machine.
    pub ours: bool,
    pub message: String,
}

#[derive(Debug, Clone, Default)]
pub struct Snapshot {
    tables: BTreeMap<Source, Table>,
    troubles: BTreeMap<Source, Trouble>,
    /// When the last read of every source, rather than a watch, began.
    pub verified_at: Option<Timestamp>,
    /// The API server's clock at the last read.
    pub server_time: Option<Timestamp>,
    /// This process's clock, as of the last change.
    pub now: Timestamp,
    /// What we have no right to read, and do without.
    pub unread: BTreeSet<Signal>,
    /// The sources of which changes went unseen, until the journal has been told.
    pub missed: BTreeSet<Source>,
    /// An object that a current list showed older than it had been, until the journal has been told.
    pub regressed: Option<String>,
    /// What can be read and has refused our writes, and for how long. The one tried last comes last.
    pub refused_writes: Vec<(Source, Duration)>,
}

impl Snapshot {
    /// The clock has jumped by this much, which no pod has had to start in.
    pub fn skip(&mut self, jump: Duration) {
        for object in self.tables.values_mut().flat_map(|table| table.objects.values_mut()) {
            if let Object::Pod(pod) = object {
                pod.first_seen = after(pod.first_seen, jump);
            }
        }
    }
    /// Returns false, and changes nothing, for a list that is older than what is known.
    pub fn replace(
        &mut self,
        source: &Source,
        objects: Vec<Object>,
        resource_version: &str,
    ) -> bool {
        let listed = ordinal(resource_version);
        if listed.is_some() && self.tables.get(source).is_some_and(|table| listed < table.newest) {
            return false;
        }
        let earlier = self.tables.remove(source);
        if let Some(earlier) = &earlier {
            self.missed.extend(earlier.differs_from(&objects).then(|| source.clone()));
            if let Some((name, was, is)) = earlier.newer_than(&objects) {
                self.regressed = Some(format!(
                    "in {source}, {name} was at resource version {was} and is at {is}"
                ));
            }
        }
        self.tables.insert(source.clone(), Table::of_list(objects, listed, earlier, self.now));
        self.troubles.remove(source);
        true
    }

    /// Whether this list holds changes that the source's watch has not brought yet.
    pub fn is_behind(&self, source: &Source, objects: &[Object], resource_version: &str) -> bool {
        self.tables
            .get(source)
            .is_some_and(|it| ordinal(resource_version) >= it.newest && it.differs_from(objects))
    }

    /// Forgets every source that is not `wanted`.
    pub fn retain(&mut self, wanted: impl Fn(&Source) -> bool) {
        self.tables.retain(|source, _| wanted(source));
        self.troubles.retain(|source, _| wanted(source));
    }

    pub fn put(&mut self, source: &Source, object: Object) {
        if let Some(table) = self.tables.get_mut(source)
            && table.admits(object.meta())
        {
            table.insert(object, self.now);
        }
    }

    pub fn delete(&mut self, source: &Source, object: &Object) {
        if let Some(table) = self.tables.get_mut(source)
            && table.admits(object.meta())
        {
            table.remove(&object.meta().name);
        }
    }

    /// Keeps the time at which the trouble began.
    pub fn set_trouble(&mut self, source: &Source, mut trouble: Trouble) {
        if let Some(earlier) = self.troubles.get(source) {
            trouble.since = earlier.since;
        }
        self.troubles.insert(source.clone(), trouble);
    }

    pub fn clear_trouble(&mut self, source: &Source) -> bool {
        self.troubles.remove(source).is_some()
    }

    pub fn has_trouble(&self, source: &Source) -> bool {
        self.troubles.contains_key(source)
    }

    pub fn troubles(&self) -> impl Iterator<Item = (&Source, &Trouble)> {
        self.troubles.iter()
    }

    /// A source that has not been read even once, so that what it holds would seem to be missing.
    pub fn never_read(&self) -> Option<(&Source, &Trouble)> {
        self.troubles().find(|(source, _)| !self.has_read(source))
    }

    /// Where a watch has to start so as to miss nothing.
    pub fn position(&self, source: &Source) -> Option<String> {
        Some(self.tables.get(source)?.listed?.to_string())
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

    pub fn metadata(&self, source: &Source) -> impl Iterator<Item = &Meta> + use<'_> {
        self.tables
            .get(source)
            .into_iter()
            .flat_map(|table| table.objects.values())
            .map(Object::meta)
    }

    pub fn all<T: Kind>(&self, source: &Source) -> impl Iterator<Item = &T> + use<'_, T> {
        self.tables
            .get(source)
            .into_iter()
            .flat_map(|table| table.objects.values())
            .filter_map(T::of)
    }

    pub fn get<T: Kind>(&self, source: &Source, name: &str) -> Option<&T> {
        self.tables.get(source)?.objects.get(name).and_then(T::of)
    }

    pub fn only<T: Kind>(&self, source: &Source) -> Option<&T> {
        self.all(source).next()
    }

    pub fn version(&self) -> Option<&ClusterVersion> {
        self.only(&Source::Version)
    }

    pub fn operators(&self) -> impl Iterator<Item = &ClusterOperator> {
        self.all(&Source::Operators)
    }

    pub fn pools(&self) -> impl Iterator<Item = &Pool> {
        self.all(&Source::Pools)
    }

    pub fn topology(&self) -> Option<&str> {
        self.only::<Infrastructure>(&Source::Infrastructure)
            .map(|it| it.status.control_plane_topology.as_str())
    }

    /// The newest copy: a node can be in several sources.
    pub fn node(&self, name: &str) -> Option<&Node> {
        let copies =
            self.tables.values().filter_map(|table| table.objects.get(name)).filter_map(Node::of);
        copies.max_by_key(|node| ordinal(&node.metadata.resource_version))
    }

    /// Whether a selector matches the node, so that it need not be read by name.
    pub fn lists_node(&self, name: &str) -> bool {
        let lists = self.tables.iter().filter(|(source, _)| !matches!(source, Source::Node(_)));
        lists.filter_map(|(_, table)| table.objects.get(name)).any(|it| Node::of(it).is_some())
    }

    /// The pods that this workload's selector matches, in groups of one shape.
    pub fn pod_groups(
        &self,
        workload: &WorkloadId,
    ) -> impl Iterator<Item = PodGroup<'_>> + use<'_> {
        let found = self
            .tables
            .iter()
            .find(|(source, _)| matches!(source, Source::Pods(id, _) if id == workload));
        found.into_iter().flat_map(|(_, table)| {
            table.pods_by_shape.values().filter_map(move |names| {
                let pod = table.objects.get(names.last()?).and_then(Pod::of)?;
                Some(PodGroup { pod, names, table })
            })
        })
    }
}

/// Pods of one shape.
#[derive(Clone, Copy)]
pub struct PodGroup<'a> {
    /// One of them.
    pub pod: &'a Pod,
    names: &'a BTreeSet<String>,
    table: &'a Table,
}

impl<'a> PodGroup<'a> {
    pub fn count(self) -> u32 {
        u32::try_from(self.names.len()).unwrap_or(u32::MAX)
    }

    pub fn pods(self) -> impl Iterator<Item = &'a Pod> {
        self.names.iter().filter_map(move |name| self.table.objects.get(name).and_then(Pod::of))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn operator(name: &str, resource_version: &str) -> Object {
        let wire = json!({"metadata": {"name": name, "resourceVersion": resource_version}});
        Object::parse(&Source::Operators, wire).unwrap()
    }

    fn versions(snapshot: &Snapshot) -> Vec<&str> {
        snapshot.operators().map(|operator| operator.metadata.resource_version.as_str()).collect()
    }

    #[test]
    fn a_stale_list_or_event_changes_nothing() {
        let (mut snapshot, source) = (Snapshot::default(), Source::Operators);
        assert!(snapshot.replace(&source, vec![operator("etcd", "9")], "10"));
        snapshot.put(&source, operator("etcd", "12"));
        snapshot.put(&source, operator("etcd", "11"));
        snapshot.put(&source, operator("deleted-before-the-list", "8"));
        assert!(!snapshot.replace(&source, vec![operator("etcd", "9")], "11"));
        assert_eq!(versions(&snapshot), ["12"]);
    }

    #[test]
    fn a_list_shows_what_its_watch_missed_and_what_went_backwards() {
        let (mut snapshot, source) = (Snapshot::default(), Source::Operators);
        snapshot.replace(&source, vec![operator("etcd", "9")], "10");
        snapshot.replace(&source, vec![operator("etcd", "9")], "20");
        assert!(snapshot.missed.is_empty());
        snapshot.replace(&source, vec![operator("etcd", "25")], "30");
        assert!(snapshot.missed.contains(&source) && snapshot.regressed.is_none());
        snapshot.replace(&source, vec![operator("etcd", "9")], "40");
        assert!(snapshot.regressed.unwrap().ends_with("version 25 and is at 9"));
    }
}
