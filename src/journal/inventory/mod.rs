//! What a cluster had when a round began. It is stored in the journal and the checkpoint.

mod change;
mod nodes;
mod system;

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use serde_with::{apply, skip_serializing_none};

pub use self::change::*;
pub use self::nodes::*;
pub use self::system::*;
use super::format::is_default;
use crate::common::text::join_first;

/// Of the scopes in `Inventory::unread`, those that say nothing of the control plane.
const KUBE_SYSTEM_SCOPES: [&str; 4] = [
    "daemonsets in kube-system",
    "deployments in kube-system",
    "leases in kube-system",
    "statefulsets in kube-system",
];

fn describe_unreadable_scopes(scopes: &[&str]) -> String {
    format!("we may not read the {} (the roles in deploy/ allow it)", scopes.join(", the "))
}

#[skip_serializing_none]
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Inventory {
    /// The UID of each node of the control plane.
    pub nodes: BTreeMap<String, String>,
    pub voters: BTreeSet<String>,
    pub api_servers: BTreeSet<String>,
    /// The nodes that run an etcd pod, and those that run an API server pod.
    pub etcd_pods: BTreeSet<String>,
    pub api_server_pods: BTreeSet<String>,
    /// Every node, of the control plane or not. `None` if they may not be read, and before format 3.
    pub all_nodes: Option<NodeInventory>,
    /// `None` only before format 3.
    pub kube_system: Option<SystemInventory>,
    /// Which of the platform's own reports on etcd's health were there.
    pub etcd_reports: BTreeSet<String>,
    /// Whether all of the platform is judged. Otherwise only its control plane is.
    pub whole_platform: bool,
    /// Workloads and the platform's own objects, by kind and name.
    pub objects: BTreeMap<String, InventoryEntries>,
    /// The collections that we were forbidden to read and so do not judge, by `Collection::scope`.
    pub unread: BTreeSet<String>,
    /// The preexisting problems, by key. Each is removed once it is seen to be gone.
    pub earlier_problems: BTreeMap<String, PreexistingProblem>,
}

pub type InventoryEntries = BTreeMap<String, InventoryEntry>;

#[apply(_ => #[serde(skip_serializing_if = "is_default")])]
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct InventoryEntry {
    /// Empty if the UID was never known.
    pub uid: String,
    /// The object's count of replicas or nodes.
    pub size: i64,
    pub paused: bool,
    /// The release that left this object behind. It is not judged while it stays at that version.
    pub left_over_from: Option<String>,
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct PreexistingProblem {
    /// Distinguishes this occurrence of the problem from a later or a worse one.
    pub fingerprint: String,
    pub message: String,
}

impl Inventory {
    pub fn of_kind(&self, kind: &str) -> &InventoryEntries {
        static NONE: InventoryEntries = BTreeMap::new();
        self.objects.get(kind).unwrap_or(&NONE)
    }

    pub fn apply(&mut self, change: &InventoryUpdate) {
        use InventoryUpdate::*;
        match (change, &mut self.all_nodes, &mut self.kube_system) {
            (NodeJoined(name), Some(nodes), _) => nodes.record_node_joined(name),
            (NodeRecovered(name), Some(nodes), _) => _ = nodes.earlier_trouble.remove(name),
            (NodeScalingDown(name), Some(nodes), _) => nodes.mark_scaling_down(name),
            (NodeDeleted(name), Some(nodes), _) => nodes.record_node_gone(name, true),
            (NodeVanished(name), Some(nodes), _) => nodes.record_node_gone(name, false),
            (ComponentRecovered(id), _, Some(system)) => {
                system.entry(id.clone()).and_modify(|component| component.unwell_before = 0);
            }
            (ComponentDropped(id), _, Some(system)) => {
                system.entry(id.clone()).and_modify(|component| component.dropped = true);
            }
            _ => {}
        }
    }

    /// For a rollback, which must bring back what the upgrade dropped.
    pub fn require_dropped_components(&mut self) {
        let components = self.kube_system.iter_mut().flat_map(|system| system.values_mut());
        components.for_each(|component| component.dropped = false);
    }

    /// For showing all that is wrong with the nodes and kube-system, whenever it began.
    pub fn clear_preexisting_problems(&mut self) {
        self.all_nodes.iter_mut().for_each(|nodes| nodes.earlier_trouble.clear());
        let components = self.kube_system.iter_mut().flat_map(|system| system.values_mut());
        components.for_each(|component| component.unwell_before = 0);
    }

    /// What is not judged and why, or `None` if everything is.
    pub fn describe_unjudged(&self) -> Option<String> {
        let unread = self.unread.iter().map(String::as_str);
        let (of_kube_system, of_the_rest): (Vec<_>, Vec<_>) =
            unread.partition(|scope| KUBE_SYSTEM_SCOPES.contains(scope));
        let seen = !self.nodes.is_empty() || !self.etcd_pods.is_empty();
        let extent = if seen { " in full" } else { "" };
        let mut caveats = Vec::new();
        if !of_the_rest.is_empty() {
            let why = describe_unreadable_scopes(&of_the_rest);
            caveats.push(format!("the control plane is not judged{extent}, as {why}"));
        } else if !seen {
            caveats.push("the control plane is not judged, as the cluster shows no masters".into());
        }
        if self.kube_system.is_some() && self.unread.contains("nodes") {
            caveats.push("nor are the workers".to_owned());
        }
        if self.kube_system.is_some() && self.unread.contains("pods in kube-system") {
            caveats.push("nor is kube-system".to_owned());
        } else if !of_kube_system.is_empty() {
            let why = describe_unreadable_scopes(&of_kube_system);
            caveats.push(format!("kube-system is not judged in full, as {why}"));
        }
        (!caveats.is_empty()).then(|| caveats.join("; "))
    }

    /// What was wrong before the round, and is so still.
    fn describe_preexisting_problems(&self) -> Vec<String> {
        let problems = self.earlier_problems.values().map(|problem| problem.message.clone());
        let nodes = self.all_nodes.iter().flat_map(|nodes| &nodes.earlier_trouble);
        let of_nodes = nodes.map(|(name, trouble)| match (trouble.not_ready, trouble.cordoned) {
            (true, _) => format!("node {name} is not Ready"),
            (_, true) => format!("node {name} is cordoned"),
            _ => format!("node {name} is being deleted"),
        });
        let unwell = self.kube_system.iter().flatten().filter(|(_, had)| had.unwell_before > 0);
        let of_system = unwell.map(|(id, SystemComponent { unwell_before, pods, .. })| {
            format!("{id} in kube-system has {unwell_before} of {pods} pods not ready")
        });
        problems.chain(of_nodes).chain(of_system).collect()
    }

    /// What is shown beside the verdict, and not held against the drill.
    pub fn notes(&self) -> Vec<String> {
        let mut notes = Vec::from_iter(self.describe_unjudged());
        let earlier = self.describe_preexisting_problems();
        if !earlier.is_empty() {
            let earlier = join_first(&earlier, 5, "; ");
            notes.push(format!("before the drill, and not held against it: {earlier}"));
        }
        for (kind, entries) in &self.objects {
            for (name, entry) in entries {
                let Some(version) = &entry.left_over_from else { continue };
                let leftover = format!("{kind} {name} is left over from {version}");
                notes.push(format!("{leftover}, and is neither counted nor judged"));
            }
        }
        notes
    }
}
