//! The check's keys, and what the drill has to know of it.

use crate::cluster::objects::{Collection, Permission};
use crate::platforms::PlatformApi;
use std::sync::Arc;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::observer::{ID, WritableObserver};
use super::sample::MAX_OBJECTS;
use crate::checks::{Check, CheckKind, IgnoredObjects, Observer};
use crate::cluster::pace::REQUESTS_PER_SECOND;
use crate::config::unordered;

pub static KIND: CheckKind = CheckKind::by_default::<Writable>("writable");

#[derive(Debug, Default, Deserialize, Serialize, JsonSchema)]
struct Writable {
    /// Objects that need not stay writable.
    #[serde(default, serialize_with = "unordered")]
    ignore: Arc<[IgnoredObjects]>,
}

impl Check for Writable {
    fn ids(&self) -> Vec<String> {
        vec![ID.to_owned()]
    }

    fn describe(&self) -> String {
        format!(
            "{ID}: dry runs of two empty writes to each object, or to a sample of {MAX_OBJECTS}, at {REQUESTS_PER_SECOND} a second"
        )
    }

    fn permissions(&self, _: Option<&dyn PlatformApi>) -> Vec<Permission> {
        let if_missing = Some("`writable` skips what RBAC does not let it patch");
        vec![Permission {
            if_missing,
            ..Permission::new(&["list", "patch"], Collection::EVERYTHING)
        }]
    }

    fn new_observer(self: Arc<Self>) -> Arc<dyn Observer> {
        Arc::new(WritableObserver::new(self.ignore.clone()))
    }
}
