//! How a check observes, and what the supervisor lends it for that.

use crate::cluster::scan::{ClusterScan, ObjectVisitor, ScanResult};
use crate::targets::UpgradeScope;
use std::collections::BTreeMap;
use std::time::Duration;

use async_trait::async_trait;
use jiff::Timestamp;

use super::CheckMemory;
use crate::cluster::Api;
use crate::cluster::snapshot::Snapshot;
use crate::journal::{Event, ProgramEnd, Round, RoundPlan, Run};
use crate::platforms::PlatformApi;

/// A few words that a check notes before the first leg. They are in the journal and in the checkpoint,
/// so anything larger belongs in `CheckMemory`.
pub type Baseline = Vec<String>;

/// The part of a check that calls the cluster. It leaves each judgement to a pure function beside it.
///
/// After a resume, `during` and `at_stop` are called with no `before` in this process.
#[async_trait]
pub trait Observer: Send + Sync {
    /// Says why the check could never pass. It changes nothing in the cluster.
    async fn preflight(&self, _cluster: PreflightView<'_>) -> Result<(), String> {
        Ok(())
    }

    /// After an error the check is inconclusive, and is not called again in this round.
    async fn before(&self, _host: &dyn RoundHost) -> Result<Baseline, String> {
        Ok(Baseline::new())
    }

    /// Records what fails as it happens. It is dropped once `at_stop` has returned, and is started
    /// again if another leg follows.
    async fn during(&self, _host: &dyn RoundHost, _baseline: &[String]) {}

    /// Returns its results, before a retry and at the end of the round.
    async fn at_stop(&self, _host: &dyn RoundHost, _baseline: &[String]) -> Vec<Event> {
        Vec::new()
    }

    /// For a check that reads every object.
    fn as_object_check(&self) -> Option<&dyn ObjectCheck> {
        None
    }
}

/// Checks that read every object share one listing before the round, and one at each stop.
///
/// These take the place of an observer's `before` and `at_stop`. An error says why it cannot look.
#[async_trait]
pub trait ObjectCheck: Sync {
    async fn begin_baseline(
        &self,
        host: &dyn RoundHost,
    ) -> Result<Box<dyn ObjectReader + '_>, String>;

    /// It is called only once the cluster has settled.
    async fn begin_comparison(
        &self,
        host: &dyn RoundHost,
    ) -> Result<Box<dyn ObjectReader + '_>, String>;
}

#[async_trait]
pub trait ObjectReader: ObjectVisitor {
    /// It has visited every object. Further requests go through `scan`, which keeps their pace.
    async fn finish(
        self: Box<Self>,
        host: &dyn RoundHost,
        scan: &ClusterScan<'_>,
        result: &ScanResult,
    ) -> Result<Vec<Event>, String>;
}

/// What an observer may use before the run begins.
#[derive(Clone, Copy)]
pub struct PreflightView<'a> {
    pub api: &'a Api,
    pub tools: &'a dyn UserTools,
    pub snapshot: &'a Snapshot,
    pub plan: &'a RoundPlan,
}

#[async_trait]
pub trait UserTools: Send + Sync {
    /// A client for the drill's Prometheus, and the path and query of its URL.
    fn prometheus(&self) -> Result<(Api, String), String>;

    /// Why this program of the user's cannot be started.
    fn problem_with_program(&self, program: &str) -> Option<String>;

    /// Returns its standard output, which has not been redacted.
    async fn run_program(
        &self,
        arguments: &[String],
        limit: Duration,
    ) -> Result<Vec<u8>, ProgramEnd>;
}

/// What an observer may use in a round.
#[async_trait]
pub trait RoundHost: Sync {
    fn api(&self) -> &Api;

    fn tools(&self) -> Box<dyn UserTools + '_>;

    fn now(&self) -> Timestamp;

    /// Use `read`, which can return a value.
    fn with_live_round(&self, look: Box<dyn FnOnce(LiveRound) + '_>);

    fn record(&self, events: Vec<Event>);

    /// A client with connections of its own.
    fn new_client(&self) -> Api;

    /// Without the Lease, a successor may have cleaned up already, so nothing may be created.
    fn holds_lease(&self) -> bool;

    async fn hash_key(&self) -> Result<String, String>;

    /// For a process that cannot have the run's key.
    fn random_key(&self) -> String;

    fn upgrade_scope(&self) -> UpgradeScope;

    /// Whether each object of `upgrade.track` is healthy, by its UID.
    fn tracked_health(&self) -> BTreeMap<String, bool>;

    /// What is stored under this name for the current round.
    fn memory(&self, name: &str) -> CheckMemory<'_>;

    /// Writes a file for the user, beside the reports.
    fn write_file(&self, name: &str, text: String);
}

#[derive(Clone, Copy)]
pub struct LiveRound<'a> {
    pub run: &'a Run,
    pub round: &'a Round,
    pub snapshot: &'a Snapshot,
    /// Whether the target's sources have been read. Until then the snapshot means nothing.
    pub is_loaded: bool,
    pub platform: Option<&'static dyn PlatformApi>,
    pub now: Timestamp,
}

impl dyn RoundHost + '_ {
    /// `None` if the round has ended.
    pub fn read<T>(&self, look: impl FnOnce(LiveRound) -> T) -> Option<T> {
        let mut result = None;
        self.with_live_round(Box::new(|live| result = Some(look(live))));
        result
    }
}
