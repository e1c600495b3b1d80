//! The nodes that a round must end with. They are counted, since a new node may replace an old one.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_with::apply;

use crate::cluster::objects::NodeTrouble;
use crate::journal::is_default;

/// No node is in two of the sets.
#[apply(_ => #[serde(skip_serializing_if = "is_default")])]
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct NodeInventory {
    /// Those that the round began with, or that have taken their places.
    /// The rounds of a soak share these thousands of names for as long as they are the same.
    pub required: Arc<BTreeSet<String>>,
    /// New nodes that have been well, and have taken no other's place yet.
    pub added: BTreeSet<String>,
    pub scaling_down: BTreeSet<String>,
    /// Those of them that were on their way out before the round.
    pub leaving_before: BTreeSet<String>,
    /// Those that we saw go, and that no node has replaced yet.
    pub lost: BTreeSet<String>,
    /// The same for those that went unobserved. An autoscaler may have removed them.
    pub vanished: BTreeSet<String>,
    /// What was wrong with required workers before the round, until they are well.
    pub earlier_trouble: BTreeMap<String, NodeTrouble>,
    pub replaced: usize,
    /// How many needed no replacement: an autoscaler removed them, or they were unwell from before.
    pub removed: usize,
}

impl NodeInventory {
    pub fn must_be_well(&self, name: &str) -> bool {
        self.required.contains(name) || self.added.contains(name)
    }

    /// The nodes that were there at the last look.
    pub fn present_nodes(&self) -> impl Iterator<Item = &String> {
        self.required.iter().chain(&self.added).chain(&self.scaling_down)
    }

    /// How many nodes have gone, or are going, with none in their place.
    pub fn unreplaced_count(&self) -> usize {
        self.removed + self.scaling_down.len() + self.lost.len() + self.vanished.len()
    }

    fn add_required_node(&mut self, name: String) {
        Arc::make_mut(&mut self.required).insert(name);
    }

    /// Returns whether the node was required.
    fn remove_required_node(&mut self, name: &str) -> bool {
        self.required.contains(name) && Arc::make_mut(&mut self.required).remove(name)
    }

    pub(super) fn record_node_joined(&mut self, name: &str) {
        if self.must_be_well(name) {
            return;
        }
        if self.scaling_down.remove(name) {
            return self.add_required_node(name.to_owned());
        }
        let fills_a_place = self.lost.remove(name)
            || self.vanished.remove(name)
            || self.lost.pop_first().or_else(|| self.vanished.pop_first()).is_some();
        if fills_a_place {
            self.replaced += 1;
            self.add_required_node(name.to_owned());
        } else {
            self.added.insert(name.to_owned());
        }
    }

    pub(super) fn mark_scaling_down(&mut self, name: &str) {
        if self.remove_required_node(name) || self.added.remove(name) {
            self.earlier_trouble.remove(name);
            self.scaling_down.insert(name.to_owned());
        }
    }

    pub(super) fn record_node_gone(&mut self, name: &str, was_seen: bool) {
        self.added.remove(name);
        let was_required = self.remove_required_node(name);
        if self.scaling_down.remove(name) || self.earlier_trouble.remove(name).is_some() {
            self.removed += 1;
        } else if was_required && let Some(spare) = self.added.pop_first() {
            self.replaced += 1;
            self.add_required_node(spare);
        } else if was_required {
            let gone = if was_seen { &mut self.lost } else { &mut self.vanished };
            gone.insert(name.to_owned());
        }
    }
}
