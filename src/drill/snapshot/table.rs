//! The objects of one source.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;

use super::Object;
use crate::drill::objects::{Meta, PodShape, ordinal};

#[derive(Debug, Clone, Default)]
pub struct Table {
    pub objects: BTreeMap<String, Object>,
    pub pods_by_shape: BTreeMap<PodShape, BTreeSet<String>>,
    /// Changes up to this version are already part of the last list.
    pub listed: Option<u64>,
    pub newest: Option<u64>,
}

impl Table {
    /// What was seen of a pod carries over from the `earlier` table.
    pub fn of_list(
        objects: Vec<Object>,
        listed: Option<u64>,
        earlier: Option<Self>,
        now: Timestamp,
    ) -> Self {
        let mut table = Self { listed, newest: listed, ..Self::default() };
        let mut earlier = earlier.unwrap_or_default().objects;
        for object in objects {
            table.follow(earlier.remove(&object.meta().name), object, now);
        }
        table
    }

    pub fn remove(&mut self, name: &str) -> Option<Object> {
        let removed = self.objects.remove(name);
        if let Some(Object::Pod(pod)) = &removed
            && let Some(names) = self.pods_by_shape.get_mut(&pod.shape)
            && names.remove(name)
            && names.is_empty()
        {
            self.pods_by_shape.remove(&pod.shape);
        }
        removed
    }

    pub fn insert(&mut self, object: Object, now: Timestamp) {
        let earlier = self.remove(&object.meta().name);
        self.follow(earlier, object, now);
    }

    fn follow(&mut self, earlier: Option<Object>, mut object: Object, now: Timestamp) {
        let name = object.meta().name.clone();
        if let Object::Pod(pod) = &mut object {
            pod.first_seen = now;
            if let Some(Object::Pod(earlier)) = earlier
                && earlier.metadata.uid == pod.metadata.uid
            {
                pod.first_seen = earlier.first_seen;
                pod.shape.was_ready |= earlier.shape.was_ready;
            }
            self.pods_by_shape.entry(pod.shape.clone()).or_default().insert(name.clone());
        }
        self.objects.insert(name, object);
    }

    /// Whether this change is news.
    pub fn admits(&mut self, meta: &Meta) -> bool {
        let Some(version) = ordinal(&meta.resource_version) else { return true };
        self.newest = self.newest.max(Some(version));
        Some(version) > self.listed && Some(version) >= self.version_of(&meta.name)
    }

    fn version_of(&self, name: &str) -> Option<u64> {
        ordinal(&self.objects.get(name)?.meta().resource_version)
    }

    pub fn differs_from(&self, list: &[Object]) -> bool {
        let changed = |it: &Meta| self.version_of(&it.name) != ordinal(&it.resource_version);
        list.len() != self.objects.len() || list.iter().map(Object::meta).any(changed)
    }

    /// An object that is held in a later version than the list has, with the two versions.
    pub fn newer_than<'a>(&self, list: &'a [Object]) -> Option<(&'a str, u64, u64)> {
        list.iter().map(Object::meta).find_map(|listed| {
            let (was, is) = (self.version_of(&listed.name)?, ordinal(&listed.resource_version)?);
            (is < was).then_some((listed.name.as_str(), was, is))
        })
    }
}
