//! The canaries that were acknowledged. It holds names and no content, and is part of the stored format.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::progress::Sign;
use crate::journal::PlannedLeg;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Role {
    /// It stays unchanged to the end.
    Unchanged,
    /// It stays to the end, and each version changes it.
    Changed,
    /// It is changed, and soon deleted.
    Passing,
    /// The same, once its deletion may have been sent.
    Deleting,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Canary {
    pub name: String,
    pub uid: String,
    pub role: Role,
    /// `None` before the round's first leg.
    pub made_in: Option<PlannedLeg>,
    /// The changes that were acknowledged.
    pub changes: u32,
    /// The fields that the server had not stored as they were sent, when it acknowledged the object.
    pub altered: BTreeSet<String>,
}

impl Canary {
    pub fn stays(&self) -> bool {
        matches!(self.role, Role::Unchanged | Role::Changed)
    }
}

/// What became of a manifest's first canary, before the upgrade.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct FirstCanary {
    /// The fields that the starting version dropped.
    pub dropped: BTreeSet<String>,
    /// The fields that its controller changed.
    pub volatile: BTreeSet<String>,
    pub signs: BTreeSet<Sign>,
}

/// The canaries of one manifest.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Copies {
    /// `None` if the starting version refused the manifest.
    pub first: Option<FirstCanary>,
    /// Oldest first.
    pub canaries: Vec<Canary>,
    pub acknowledged: u64,
}

impl Copies {
    pub fn count(&self, role: Role) -> usize {
        self.canaries.iter().filter(|canary| canary.role == role).count()
    }

    /// The canary that stays, and that this leg does not have yet.
    pub fn missing_role(&self, leg: Option<PlannedLeg>) -> Option<Role> {
        let has =
            |role| self.canaries.iter().any(|canary| canary.role == role && canary.made_in == leg);
        [Role::Unchanged, Role::Changed].into_iter().find(|role| !has(*role))
    }
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Ledger {
    /// By the manifest's kind and name. A built-in one that the starting version refused has no entry.
    pub manifests: BTreeMap<String, Copies>,
}

impl Ledger {
    /// What a resume may rely on, however old it is: the canaries that we never delete.
    pub fn lasting_part(&self) -> Self {
        let mut part = self.clone();
        part.manifests.values_mut().for_each(|copies| copies.canaries.retain(Canary::stays));
        part
    }

    pub fn count_lasting(&self) -> usize {
        self.manifests
            .values()
            .flat_map(|copies| &copies.canaries)
            .filter(|canary| canary.stays())
            .count()
    }
}
