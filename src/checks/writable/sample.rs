//! Chooses the objects to ask about: all of them in a small cluster, and in a large one each shape.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use crate::checks::object_label;
use crate::cluster::objects::Collection;

pub const MAX_OBJECTS: usize = 1000;
/// Custom resources may have keys that their users choose, and so any number of shapes.
pub const MAX_SHAPES: usize = 5000;

#[derive(Debug, Clone)]
pub struct Candidate {
    pub collection: Arc<Collection>,
    pub group_kind: Arc<str>,
    pub namespace: String,
    pub name: String,
    pub uid: String,
    /// The label of what its user wrote, if a controller made it from that.
    pub owner: Option<String>,
    pub shape: u64,
    /// The lowest are asked first. It ends with a hash of the UID, so each stop chooses alike.
    pub rank: (Priority, u64),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Priority {
    MadeInDrill,
    InDrillsNamespace,
    Elsewhere,
}

impl Candidate {
    pub fn label(&self) -> String {
        let own = object_label(&self.collection.kind, &self.namespace, &self.name);
        self.owner.as_ref().map_or(own.clone(), |owner| format!("{own} (of {owner})"))
    }

    pub fn uid_hash(&self) -> u64 {
        self.rank.1
    }
}

#[derive(Default)]
pub struct Sampler {
    by_shape: BTreeMap<u64, Candidate>,
    by_rank: BTreeMap<(Priority, u64), Candidate>,
    /// The kinds that have a place among the shapes, even once those are full.
    kinds: BTreeSet<Arc<str>>,
    pub offered: usize,
    pub has_too_many_shapes: bool,
}

impl Sampler {
    pub fn offer(&mut self, candidate: Candidate) {
        self.offered += 1;
        let is_new_kind = self.kinds.insert(candidate.group_kind.clone());
        match self.by_shape.get(&candidate.shape) {
            Some(other) if other.rank <= candidate.rank => {}
            None if self.by_shape.len() >= MAX_SHAPES && !is_new_kind => {
                self.has_too_many_shapes = true
            }
            _ => _ = self.by_shape.insert(candidate.shape, candidate.clone()),
        }
        self.by_rank.insert(candidate.rank, candidate);
        if self.by_rank.len() > MAX_OBJECTS {
            self.by_rank.pop_last();
        }
    }

    /// One of each shape, and others up to the limit, in the order in which to ask.
    pub fn take_sample(&mut self) -> Vec<Candidate> {
        let shapes = std::mem::take(&mut self.by_shape).into_values();
        let mut chosen = BTreeMap::from_iter(shapes.map(|candidate| (candidate.rank, candidate)));
        while chosen.len() < MAX_OBJECTS
            && let Some((rank, candidate)) = self.by_rank.pop_first()
        {
            chosen.insert(rank, candidate);
        }
        chosen.into_values().collect()
    }
}
