//! What the drill has to know of `consistency`, which has no keys.

use std::sync::Arc;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Guarantee;
use super::observer::{RegisterObserver, registers};
use crate::checks::{Check, CheckKind, Observer};

pub static KIND: CheckKind = CheckKind {
    owned_objects: || vec![registers()],
    ..CheckKind::by_default::<Consistency>("consistency")
};

#[derive(Debug, Default, Deserialize, Serialize, JsonSchema)]
struct Consistency {}

impl Check for Consistency {
    fn ids(&self) -> Vec<String> {
        Guarantee::ALL.map(|promise| promise.id().to_owned()).into()
    }

    fn describe(&self) -> String {
        "consistency: 3 clients write, read and watch 2 ConfigMaps of ours, with up to 6 calls a second".to_owned()
    }

    fn new_observer(self: Arc<Self>) -> Arc<dyn Observer> {
        Arc::new(RegisterObserver::default())
    }

    fn can_fail_mid_upgrade(&self) -> bool {
        true
    }
}
