//! What the drill has to know of `restored`.

use std::sync::Arc;

use super::RecordScope;
use super::judge::ID;
use super::observer::RestoredObserver;
use crate::checks::{Check, CheckKind, Observer};
use crate::config::{DrillSettings, Field, KeyError};

pub static KIND: CheckKind = CheckKind::listed::<RecordScope>("restored");

impl Check for RecordScope {
    fn validate(&self, entry: &Field, _: &DrillSettings) -> Result<(), KeyError> {
        if self.namespaces.is_empty() {
            return Err(entry.key("namespaces").refuse("the list is empty", "name a namespace"));
        }
        Ok(())
    }

    fn ids(&self) -> Vec<String> {
        vec![ID.to_owned()]
    }

    fn describe(&self) -> String {
        format!("{ID}: every object in {}, and the cluster's APIs", self.namespaces.join(", "))
    }

    fn new_observer(self: Arc<Self>) -> Arc<dyn Observer> {
        Arc::new(RestoredObserver::new(self))
    }

    fn uses_hash_key(&self) -> bool {
        true
    }
}
