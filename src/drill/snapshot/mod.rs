//! What is known of the cluster. It never moves backwards, whatever a stale replica sends.

mod source;

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use serde::{Deserialize, Deserializer};

pub use self::source::{SavedAs, Source, VOTER_ROLES};
use super::objects::*;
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
    Node from Source::Role(_) | Source::Selected(_) | Source::Node(_),
    Lease from Source::Heartbeat(_),
    Pod from Source::EtcdPods | Source::RebootPods(_) | Source::Pods(..),
    ConfigMap from Source::Control | Source::Checkpoint,
    Controller from Source::Workload(_),
    FailedCreate from Source::FailedCreates(_),
}

#[derive(Debug, Clone, Default)]
struct Table {
    objects: BTreeMap<String, Object>,
    pods_by_shape: BTreeMap<PodShape, BTreeSet<String>>,
    /// Changes up to this version are already part of the last list.
    listed: Option<u64>,
    newest: Option<u64>,
}

impl Table {
    fn remove(&mut self, name: &str) {
        if let Some(Object::Pod(pod)) = self.objects.remove(name)
            && let Some(names) = self.pods_by_shape.get_mut(&pod.shape)
            && names.remove(name)
            && names.is_empty()
        {
            self.pods_by_shape.remove(&pod.shape);
        }
    }

    fn insert(&mut self, object: Object) {
        let name = object.meta().name.clone();
        self.remove(&name);
        if let Object::Pod(pod) = &object {
            self.pods_by_shape.entry(pod.shape.clone()).or_default().insert(name.clone());
        }
        self.objects.insert(name, object);
    }

    fn admits(&mut self, meta: &Meta) -> bool {
        let Some(version) = ordinal(&meta.resource_version) else { return true };
        let held =
            self.objects.get(&meta.name).and_then(|held| ordinal(&held.meta().resource_version));
        self.newest = self.newest.max(Some(version));
        Some(version) > self.listed && Some(version) >= held
    }
}

/// Why a source cannot be read.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Trouble {
    pub since: Timestamp,
    /// The server answered 401 or 403.
    pub denied: bool,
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
}

impl Snapshot {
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
        let mut table = Table { listed, newest: listed, ..Table::default() };
        objects.into_iter().for_each(|object| table.insert(object));
        self.tables.insert(source.clone(), table);
        self.troubles.remove(source);
        true
    }

    pub fn put(&mut self, source: &Source, object: Object) {
        if let Some(table) = self.tables.get_mut(source)
            && table.admits(object.meta())
        {
            table.insert(object);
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

    /// The masters and the arbiter, by name.
    pub fn voters(&self) -> Vec<&Node> {
        let listed = VOTER_ROLES.iter().flat_map(|role| self.all::<Node>(role));
        let names: BTreeSet<&str> = listed.map(Node::name).collect();
        names.into_iter().filter_map(|name| self.node(name)).collect()
    }

    /// One pod of each shape that this workload's selector matches, and how many there are like it.
    pub fn pod_groups(
        &self,
        workload: &WorkloadId,
    ) -> impl Iterator<Item = (&Pod, usize)> + use<'_> {
        let found = self
            .tables
            .iter()
            .find(|(source, _)| matches!(source, Source::Pods(id, _) if id == workload));
        found.into_iter().flat_map(|(_, table)| {
            table.pods_by_shape.values().filter_map(|names| {
                let pod = table.objects.get(names.last()?).and_then(Pod::of)?;
                Some((pod, names.len()))
            })
        })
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
}
