//! The check's keys, and what the drill has to know of it.

use std::sync::Arc;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::history::{CAPACITY, RESTARTS};
use super::observer::UndisturbedObserver;
use crate::checks::{Check, CheckKind, IgnoredObjects, Observer};
use crate::config::unordered;

pub static KIND: CheckKind = CheckKind::by_default::<Undisturbed>("undisturbed");

#[derive(Debug, Default, Deserialize, Serialize, JsonSchema)]
struct Undisturbed {
    /// Workloads that may be restarted or scaled down.
    #[serde(default, serialize_with = "unordered")]
    ignore: Arc<[IgnoredObjects]>,
}

impl Check for Undisturbed {
    fn ids(&self) -> Vec<String> {
        vec![RESTARTS.to_owned(), CAPACITY.to_owned()]
    }

    fn describe(&self) -> String {
        "undisturbed: no workload is restarted while its spec is the same, or scaled below what it should have".to_owned()
    }

    fn new_observer(self: Arc<Self>) -> Arc<dyn Observer> {
        Arc::new(UndisturbedObserver::new(self.ignore.clone()))
    }

    fn can_fail_mid_upgrade(&self) -> bool {
        true
    }
}
