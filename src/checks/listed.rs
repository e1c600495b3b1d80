//! The checks that a drill file lists under `checks`. Each says what has to be observed for it, and
//! judges what was.

use std::sync::Arc;
use std::time::Duration;

use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::restored::scope::RecordScope;
use crate::cluster::objects::Permission;
use crate::cluster::snapshot::{Snapshot, Source};
use crate::config::{DrillSettings, Field, KeyError, KindSettings, schema_of};
use crate::journal::{CheckResult, Round, RoundPlan};
use crate::platforms::PlatformApi;

/// The type that implements this holds the keys of the entry, other than `kind`.
pub trait ListedCheck: KindSettings {
    /// Checks the rules that involve several keys.
    fn validate(&self, _entry: &Field, _settings: &DrillSettings) -> Result<(), KeyError> {
        Ok(())
    }

    /// The IDs of its results. The first also stands for the entry.
    fn ids(&self) -> Vec<String>;

    /// For the plan.
    fn describe(&self) -> String;

    fn observation(&self) -> Observation<'_>;

    fn permissions(&self) -> Vec<Permission> {
        Vec::new()
    }
}

/// The ways in which the supervisor observes for a check.
pub enum Observation<'a> {
    /// Clients write, read and watch a few objects of ours.
    Registers,
    /// Objects are listed before and after.
    Objects(&'a RecordScope),
    /// What the watches show is sampled.
    Watched(&'a dyn WatchedCheck),
    Program(&'a dyn ProgramCheck),
    /// Prometheus is asked, and any result is a breach.
    Query(QueryCheck<'a>),
}

pub struct QueryCheck<'a> {
    pub id: &'a str,
    pub query: String,
    pub every: Duration,
    /// For a query of alerts, which has no result unless their rules are evaluated.
    pub alerts: Option<AlertFilter<'a>>,
}

/// Which alerts fail a check.
#[derive(Clone, Copy)]
pub struct AlertFilter<'a> {
    pub severity: &'a [String],
    pub ignore: &'a [String],
}

pub trait WatchedCheck: Sync {
    fn sources(&self, platform: Option<&dyn PlatformApi>) -> Vec<Source>;

    /// The names of what it will look at in this round, or why there is nothing.
    fn baseline(&self, snapshot: &Snapshot, plan: &RoundPlan) -> Result<Vec<String>, String>;

    fn problem(&self, snapshot: &Snapshot, baseline: &[String]) -> Option<String>;

    /// If these are equal at two times, no problem came and went in between.
    fn versions(&self, snapshot: &Snapshot, baseline: &[String]) -> Vec<String>;

    /// For how long in all it may have a problem.
    fn budget(&self) -> Duration;
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, serde::Deserialize, serde::Serialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Moment {
    Before,
    During,
    After,
}

pub trait ProgramCheck: Sync {
    fn arguments(&self) -> &[String];

    fn timeout(&self) -> Duration;

    fn runs(&self, moment: Moment) -> bool;

    /// Whether the preflight runs it. One that runs only afterwards may well ask for what the upgrade brings.
    fn is_tried_first(&self) -> bool {
        self.runs(Moment::Before) || self.runs(Moment::During)
    }

    /// `None` if it does not run during the upgrade.
    fn interval(&self) -> Option<Duration>;

    /// Whether its standard output afterwards has to equal that before.
    fn compares_output(&self) -> bool;

    /// Judges a round in which no run has failed. What was printed `before` is not known after a resume.
    fn judge(
        &self,
        round: &Round,
        before: Option<&[u8]>,
        after: Option<CheckOutput>,
    ) -> CheckResult;
}

pub struct CheckOutput {
    /// It has not been redacted.
    pub stdout: Vec<u8>,
    /// The key of the hash that is stored of it.
    pub key: String,
}

impl Observation<'_> {
    /// Whether it can fail while the upgrade is under way.
    pub fn runs_during(&self) -> bool {
        match self {
            Self::Objects(_) => false,
            Self::Program(command) => command.interval().is_some(),
            Self::Registers | Self::Watched(_) | Self::Query(_) => true,
        }
    }
}

pub struct ListedKind {
    pub kind: &'static str,
    pub read: fn(&Field) -> Result<Arc<dyn ListedCheck>, KeyError>,
    pub schema: fn() -> Value,
}

impl ListedKind {
    pub const fn of<T: ListedCheck + DeserializeOwned + JsonSchema>(kind: &'static str) -> Self {
        Self { kind, read: |entry| Ok(Arc::new(entry.read::<T>()?)), schema: schema_of::<T> }
    }
}

#[derive(Clone)]
pub struct ConfiguredCheck {
    pub kind: &'static str,
    pub check: Arc<dyn ListedCheck>,
}

impl ConfiguredCheck {
    pub fn id(&self) -> String {
        self.check.ids().into_iter().next().unwrap_or_default()
    }
}
