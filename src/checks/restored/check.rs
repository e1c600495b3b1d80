//! What the drill has to know of `restored`.

use crate::cluster::objects::{Collection, Permission};
use crate::platforms::PlatformApi;
use std::sync::Arc;

use super::RestoredSettings;
use super::judge::ID;
use super::observer::RestoredObserver;
use crate::checks::{Check, CheckKind, Observer};
use crate::config::{DrillSettings, Field, KeyError};

pub static KIND: CheckKind = CheckKind::by_default::<RestoredSettings>("restored");

impl Check for RestoredSettings {
    fn validate(&self, entry: &Field, _: &DrillSettings) -> Result<(), KeyError> {
        match entry.get("namespaces").filter(|_| self.namespaces.is_empty()) {
            Some(list) => {
                Err(list.refuse("the list is empty", "name a namespace, or remove the key"))
            }
            None => Ok(()),
        }
    }

    fn ids(&self) -> Vec<String> {
        vec![ID.to_owned()]
    }

    fn describe(&self) -> String {
        let place = self
            .listed_namespaces()
            .map_or("the drill's namespaces".to_owned(), |listed| listed.to_string());
        format!(
            "{ID}: no claim, volume, CRD or cluster-wide role is lost anywhere, and no object in {place}"
        )
    }

    fn new_observer(self: Arc<Self>) -> Arc<dyn Observer> {
        Arc::new(RestoredObserver::new(self))
    }

    fn permissions(&self, _: Option<&dyn PlatformApi>) -> Vec<Permission> {
        let if_missing = Some("`restored` skips what RBAC does not let it list");
        vec![Permission { if_missing, ..Permission::new(&["list"], Collection::EVERYTHING) }]
    }

    fn uses_hash_key(&self) -> bool {
        true
    }
}
