//! What a check has to tell the drill. A check is a pure function of what was recorded.

use std::collections::BTreeMap;
use std::sync::Arc;

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::cluster::objects::{Object, Permission};
use crate::cluster::snapshot::{Snapshot, Source};
use crate::config::{DrillSettings, Field, KeyError, KindSettings, schema_of};
use crate::faults::ConfiguredFault;
use crate::journal::{CheckResult, Round, Run};
use crate::platforms::PlatformApi;
use crate::targets::CheckNames;

/// The type that implements this holds the keys that the check adds to the drill file, if any.
pub trait Check: KindSettings {
    /// No result means that the check does not apply to this round.
    fn judge(&self, inputs: CheckInputs) -> Vec<CheckResult>;

    /// What has to be read for it, once, at the end of the round. It arrives in `CheckInputs::fetched`.
    fn source(&self, _inputs: CheckInputs) -> Option<Source> {
        None
    }

    fn permissions(&self, _platform: Option<&dyn PlatformApi>) -> Vec<Permission> {
        Vec::new()
    }
}

/// How one kind of check is read from the top level of the drill file.
pub struct CheckKind {
    pub read: fn(&Field) -> Result<Arc<dyn Check>, KeyError>,
    pub schema: fn() -> Value,
}

impl CheckKind {
    pub const fn of<T: Check + DeserializeOwned + JsonSchema>() -> Self {
        Self { read: |root| Ok(Arc::new(root.read::<T>()?)), schema: schema_of::<T> }
    }
}

/// The objects of each source that a check asked for, or why they could not be read.
pub type FetchedObjects = BTreeMap<Source, Result<Vec<Object>, String>>;

#[derive(Clone, Copy)]
pub struct CheckInputs<'a> {
    pub settings: &'a DrillSettings,
    pub names: &'a CheckNames,
    pub faults: &'a [ConfiguredFault],
    pub run: &'a Run,
    pub round: &'a Round,
    pub snapshot: &'a Snapshot,
    pub fetched: &'a FetchedObjects,
    pub now: Timestamp,
}
