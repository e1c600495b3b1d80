//! The objects of one source.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;

use super::HealthIndex;
use crate::cluster::objects::{
    Metadata, NodeSummary, Object, Pod, PodSummary, SystemPod, TypedObject,
};

#[derive(Debug, Default)]
pub struct SourceObjects {
    pub objects: BTreeMap<String, Object>,
    pub pods_by_summary: BTreeMap<PodSummary, BTreeSet<String>>,
    /// Boxed, since few of what may be thousands of tables have one.
    pub health_index: Option<Box<HealthIndex>>,
    /// Changes up to this version are already part of the last list.
    pub listed: Option<u64>,
    pub newest: Option<u64>,
}

impl SourceObjects {
    /// Each pod and node inherits facts such as `first_seen` from the `earlier` table.
    pub fn from_list(
        objects: Vec<Object>,
        listed: Option<u64>,
        earlier: Option<Self>,
        now: Timestamp,
    ) -> Self {
        let mut table = Self { listed, newest: listed, ..Self::default() };
        let mut earlier = earlier.unwrap_or_default().objects;
        for object in objects {
            table.insert_inheriting(earlier.remove(&object.meta().name).as_ref(), object, now);
        }
        table
    }

    pub fn get<T: TypedObject>(&self, name: &str) -> Option<&T> {
        self.objects.get(name)?.as_type()
    }

    pub fn remove(&mut self, name: &str) -> Option<Object> {
        let removed = self.objects.remove(name)?;
        if let Some(index) = &mut self.health_index {
            index.remove(&removed);
        }
        if let Some(pod) = removed.as_type::<Pod>()
            && let Some(names) = self.pods_by_summary.get_mut(&pod.summary)
            && names.remove(name)
            && names.is_empty()
        {
            self.pods_by_summary.remove(&pod.summary);
        }
        Some(removed)
    }

    pub fn insert(&mut self, object: Object, now: Timestamp) {
        let earlier = self.remove(&object.meta().name);
        self.insert_inheriting(earlier.as_ref(), object, now);
    }

    fn insert_inheriting(&mut self, earlier: Option<&Object>, mut object: Object, now: Timestamp) {
        let name = object.meta().name.clone();
        if let Some(pod) = object.as_type_mut::<Pod>() {
            pod.first_seen = now;
            if let Some(earlier) = earlier.and_then(|object| object.as_type::<Pod>())
                && earlier.metadata.uid == pod.metadata.uid
            {
                pod.first_seen = earlier.first_seen;
                pod.summary.was_ready |= earlier.summary.was_ready;
            }
            self.pods_by_summary.entry(pod.summary.clone()).or_default().insert(name.clone());
        }
        if let Some(node) = object.as_type_mut::<NodeSummary>() {
            node.first_seen = now;
            if let Some(earlier) = earlier.and_then(|object| object.as_type()) {
                node.inherit_from(earlier);
            }
        }
        if let Some(pod) = object.as_type_mut::<SystemPod>() {
            pod.first_seen = now;
            if let Some(earlier) = earlier.and_then(|object| object.as_type()) {
                pod.inherit_from(earlier);
            }
        }
        if HealthIndex::is_indexed_kind(&object) {
            self.health_index.get_or_insert_default().add(&object);
        }
        self.objects.insert(name, object);
    }

    /// Notes the version of a watch event, and returns whether the event should be applied.
    pub fn accept_version(&mut self, meta: &Metadata) -> bool {
        let Some(version) = meta.version() else { return true };
        self.newest = self.newest.max(Some(version));
        Some(version) > self.listed && Some(version) >= self.stored_version(&meta.name)
    }

    fn stored_version(&self, name: &str) -> Option<u64> {
        self.objects.get(name)?.meta().version()
    }

    pub fn differs_from(&self, list: &[Object]) -> bool {
        let mut listed = list.iter().map(|object| object.meta());
        list.len() != self.objects.len()
            || listed.any(|meta| self.stored_version(&meta.name) != meta.version())
    }

    /// Finds an object whose listed version is older than ours. Returns its name, ours and the listed one.
    pub fn find_version_regression<'a>(&self, list: &'a [Object]) -> Option<(&'a str, u64, u64)> {
        list.iter().map(|object| object.meta()).find_map(|listed| {
            let (was, is) = (self.stored_version(&listed.name)?, listed.version()?);
            (is < was).then_some((listed.name.as_str(), was, is))
        })
    }
}
