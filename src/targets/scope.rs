//! Where an upgrade is expected to act, which tells the checks whose changes are its own.

use crate::cluster::objects::NamespaceSet;

#[derive(Debug, Clone)]
pub struct UpgradeScope {
    /// The drill's namespaces.
    pub namespaces: NamespaceSet,
    /// Whether a program of the user's upgrades, which may do anything that kubectl can.
    pub runs_users_program: bool,
}

impl UpgradeScope {
    pub fn within(namespaces: NamespaceSet) -> Self {
        Self { namespaces, runs_users_program: false }
    }

    pub fn is_platform(&self) -> bool {
        self.namespaces == NamespaceSet::AllButThePlatforms
    }
}
