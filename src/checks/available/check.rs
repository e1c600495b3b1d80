//! The check's keys.

use std::sync::Arc;
use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::checks::check::{Check, CheckKind};
use crate::checks::observer::Observer;
use crate::cluster::snapshot::Source;
use crate::common::time::format_exact;
use crate::config::{
    AnyDuration, As, DnsLabel, DrillSettings, Field, KeyError, ObjectName, OwnName,
};
use crate::platforms::PlatformApi;

pub static KIND: CheckKind = CheckKind::listed::<Available>("available");

#[derive(Debug, Deserialize, Serialize, JsonSchema)]
pub struct Available {
    /// The check's ID.
    #[serde(default = "default_name", with = "As::<OwnName>")]
    pub name: String,
    /// Every workload in these that is not being upgraded.
    #[serde(default, with = "As::<Vec<DnsLabel>>")]
    pub namespaces: Vec<String>,
    /// Operators of the platform.
    #[serde(default, with = "As::<Vec<ObjectName>>")]
    pub operators: Vec<String>,
    /// For how long in all something may be unavailable in a round.
    #[serde(default, with = "As::<AnyDuration>")]
    pub budget: Duration,
}

fn default_name() -> String {
    "available".to_owned()
}

impl Check for Available {
    fn validate(&self, entry: &Field, _: &DrillSettings) -> Result<(), KeyError> {
        if self.namespaces.is_empty() && self.operators.is_empty() {
            Err(entry.refuse("it would look at nothing", "add `namespaces` or `operators`"))
        } else {
            Ok(())
        }
    }

    fn ids(&self) -> Vec<String> {
        vec![self.name.clone()]
    }

    fn describe(&self) -> String {
        let what = [&self.namespaces[..], &self.operators].concat().join(", ");
        format!("{}: {what}, with a budget of {}", self.name, format_exact(self.budget))
    }

    fn new_observer(self: Arc<Self>) -> Arc<dyn Observer> {
        self
    }

    fn sources(&self, platform: Option<&dyn PlatformApi>) -> Vec<Source> {
        self.watched_sources(platform)
    }

    fn can_fail_mid_upgrade(&self) -> bool {
        true
    }
}
