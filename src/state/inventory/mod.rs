//! What a cluster had when a round began. It is stored in the journal and the checkpoint.

mod change;

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

pub use self::change::*;
use super::format::is_default;
use crate::text::join_first;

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

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct InventoryEntry {
    /// Empty if the UID was never known.
    pub uid: String,
    /// The object's count of replicas or nodes.
    #[serde(skip_serializing_if = "is_default")]
    pub size: i64,
    #[serde(skip_serializing_if = "is_default")]
    pub paused: bool,
    /// The release that left this object behind. It is not judged while it stays at that version.
    #[serde(skip_serializing_if = "is_default")]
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

    /// Why the control plane is not judged in full, or `None` if it is.
    pub fn not_judged(&self) -> Option<String> {
        let seen = !self.nodes.is_empty() || !self.etcd_pods.is_empty();
        let extent = if seen { " in full" } else { "" };
        let why = match Vec::from_iter(self.unread.iter().cloned()).join(", the ") {
            unread if unread.is_empty() && seen => return None,
            unread if unread.is_empty() => "the cluster shows no masters".to_owned(),
            unread => format!("we may not read the {unread} (the roles in deploy/ allow it)"),
        };
        Some(format!("the control plane is not judged{extent}, as {why}"))
    }

    /// What is shown beside the verdict, and not held against the drill.
    pub fn notes(&self) -> Vec<String> {
        let mut notes = Vec::from_iter(self.not_judged());
        let earlier: Vec<_> = self.earlier_problems.values().map(|it| it.message.clone()).collect();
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
