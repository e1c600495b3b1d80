//! What the drill has to know of `restored`.

use std::sync::Arc;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::judge::ID;
use super::observer::RestoredObserver;
use super::scope::RecordScope;
use crate::checks::{Check, CheckKind, Observer};
use crate::config::{DrillSettings, Field, KeyError};

pub static KIND: CheckKind = CheckKind::listed::<Restored>("restored");

#[derive(Debug, Deserialize, Serialize, JsonSchema)]
#[serde(transparent)]
pub struct Restored(pub RecordScope);

impl Check for Restored {
    fn validate(&self, entry: &Field, _: &DrillSettings) -> Result<(), KeyError> {
        if self.0.namespaces.is_empty() {
            return Err(entry.key("namespaces").refuse("the list is empty", "name a namespace"));
        }
        Ok(())
    }

    fn ids(&self) -> Vec<String> {
        vec![ID.to_owned()]
    }

    fn describe(&self) -> String {
        format!("{ID}: every object in {}, and the cluster's APIs", self.0.namespaces.join(", "))
    }

    fn new_observer(self: Arc<Self>) -> Arc<dyn Observer> {
        Arc::new(RestoredObserver::new(self.0.clone()))
    }

    fn uses_hash_key(&self) -> bool {
        true
    }
}
