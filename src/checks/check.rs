//! What a kind of check has to tell the drill.

use std::path::Path;
use std::sync::Arc;

use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::Observer;
use crate::cluster::objects::{Collection, Permission};
use crate::cluster::snapshot::Source;
use crate::config::{DrillSettings, Field, KeyError, KindSettings, schema_of};
use crate::journal::{CheckId, CheckResult, Verdict};
use crate::platforms::PlatformApi;

/// The fixed facts about one kind of check.
pub struct CheckKind {
    /// Its `kind` in the drill file.
    pub name: &'static str,
    /// Whether it can be an entry of `checks`. If not, every drill has it, and its keys are at the top level.
    pub is_listed: bool,
    /// Its settings in a drill that does not list it, if such a drill has it too.
    pub default: Option<fn() -> Arc<dyn Check>>,
    /// Whether it asks a program or a server that a simulation only pretends to have.
    pub asks_outside_the_cluster: bool,
    /// The objects that it creates. The clean-up deletes all that these collections match.
    pub owned_objects: fn() -> Vec<Collection>,
    /// A namespace that it fills before the round, and whose objects the other checks judge too.
    pub namespace: Option<&'static str>,
    pub read: fn(&Field) -> Result<Arc<dyn Check>, KeyError>,
    pub schema: fn() -> Value,
}

impl CheckKind {
    pub const fn listed<T: Check + DeserializeOwned + JsonSchema>(name: &'static str) -> Self {
        Self {
            name,
            is_listed: true,
            default: None,
            asks_outside_the_cluster: false,
            owned_objects: Vec::new,
            namespace: None,
            read: |entry| Ok(Arc::new(entry.read::<T>()?)),
            schema: schema_of::<T>,
        }
    }

    /// A check that every drill has, unless `skipChecks` names it.
    pub const fn by_default<T: Check + DeserializeOwned + JsonSchema + Default>(
        name: &'static str,
    ) -> Self {
        Self { default: Some(|| Arc::new(T::default())), ..Self::listed::<T>(name) }
    }
}

/// The type that implements this holds the check's keys in the drill file, other than `kind`.
pub trait Check: KindSettings {
    /// Applies the rules that span keys.
    fn validate(&self, _entry: &Field, _settings: &DrillSettings) -> Result<(), KeyError> {
        Ok(())
    }

    /// Reads the files that its keys name. `folder` is the drill file's.
    fn read_files(&self, _entry: &Field, _folder: &Path) -> Result<(), KeyError> {
        Ok(())
    }

    /// The IDs of its results. The first also stands for the check.
    fn ids(&self) -> Vec<String>;

    /// Its line in the plan that the user agrees to.
    fn describe(&self) -> String;

    /// Each process has one, from its preflight or its resume on.
    fn new_observer(self: Arc<Self>) -> Arc<dyn Observer>;

    /// What the drill has to watch for it.
    fn sources(&self, _platform: Option<&dyn PlatformApi>) -> Vec<Source> {
        Vec::new()
    }

    /// What it needs besides the right to watch its sources, and to keep the hash key.
    fn permissions(&self, _platform: Option<&dyn PlatformApi>) -> Vec<Permission> {
        Vec::new()
    }

    fn uses_hash_key(&self) -> bool {
        false
    }

    fn can_fail_mid_upgrade(&self) -> bool {
        false
    }

    fn program_in_preflight(&self) -> Option<&[String]> {
        None
    }
}

#[derive(Clone)]
pub struct ConfiguredCheck {
    pub kind: &'static CheckKind,
    pub check: Arc<dyn Check>,
    /// Whether the drill has it without listing it. It then refuses no cluster, and looks where it may.
    pub is_default: bool,
}

impl ConfiguredCheck {
    pub fn id(&self) -> String {
        self.check.ids().into_iter().next().unwrap_or_default()
    }
}

pub fn listed_result(id: &str, result: Verdict, message: impl AsRef<str>) -> CheckResult {
    let name = format!("[upheaval] Check {id}");
    CheckResult::new(CheckId::Listed(id.to_owned()), &name, result, message)
}
