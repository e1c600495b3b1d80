//! What a process is started with, and why it may be refused.

use std::sync::{Arc, OnceLock};
use std::time::Duration;

use futures::future::BoxFuture;
use tokio_util::sync::CancellationToken;

use super::RunView;
use super::outside_world::OutsideWorld;
use super::program::{Invocation, ProgramLimits, ProgramOutput, STOP_GRACE};
use crate::cluster::{Api, ApiResult, hash_key, retry_for};
use crate::common::clock::Clock;
use crate::drill::Drill;
use crate::journal::storage::OutputFolder;

/// Everything that one process brings to a drill.
#[derive(Clone)]
pub struct RunContext {
    pub drill: Drill,
    pub world: Arc<dyn OutsideWorld>,
    pub disk: Arc<dyn OutputFolder>,
    pub clock: Clock,
    /// Unique to this process: lower-case letters and digits.
    pub nonce: String,
    /// The host name in the lease's holder identity.
    pub host: String,
    /// For a new run whose drill has no seed.
    pub drawn_seed: u64,
    pub server: String,
    pub simulated: Option<String>,
    /// The command line, without its seed.
    pub command: String,
    pub run_id: Option<String>,
    pub only_round: Option<u64>,
    /// The version that `publishOperator` shows.
    pub release_version: String,
    pub consent: Consent,
    pub stop: StopSignal,
    pub view: RunView,
}

impl RunContext {
    pub fn is_dry_run(&self) -> bool {
        matches!(self.consent, Consent::DryRun)
    }

    /// For a program that is no leg of the upgrade, and whose output is no answer.
    pub(super) fn invocation<'a>(&'a self, arguments: &'a [String], round: u64) -> Invocation<'a> {
        Invocation {
            arguments,
            direction: None,
            fault: None,
            folder: &self.drill.folder,
            out: self.disk.describe(),
            round,
            host_name: &self.host,
            output: ProgramOutput::default(),
            limits: ProgramLimits { time: None, grace: STOP_GRACE, may_be_followed: false },
        }
    }

    /// The key of the run's hashes. The first to ask for it stores it.
    pub(super) async fn hash_key(&self, api: &Api, retry_limit: Duration) -> ApiResult<String> {
        let new_key = self.world.generate_hash_key();
        retry_for(retry_limit, || hash_key::read_or_create(api, &new_key)).await
    }

    /// The seed of a new run.
    pub fn seed(&self) -> u64 {
        self.drill.seed.unwrap_or(self.drawn_seed)
    }
}

/// How the user's agreement to the plan is obtained.
#[derive(Clone, Copy)]
pub enum Consent {
    Given,
    /// Shows the plan and waits for a yes.
    Ask(fn(String) -> BoxFuture<'static, bool>),
    Unobtainable,
    /// The preflight and the plan, and nothing else.
    DryRun,
}

/// The root of the token tree.
#[derive(Clone, Default)]
pub struct StopSignal {
    pub(super) token: CancellationToken,
    signal: Arc<OnceLock<String>>,
}

impl StopSignal {
    pub fn request(&self, signal: &str) {
        self.signal.get_or_init(|| signal.to_owned());
        self.token.cancel();
    }

    pub fn signal(&self) -> Option<&str> {
        self.signal.get().map(String::as_str)
    }

    pub async fn requested(&self) {
        self.token.cancelled().await;
    }
}

/// Why the drill did not start. No upgrade or fault was requested.
#[derive(Debug, Clone, PartialEq, thiserror::Error)]
pub enum StartRefusal {
    #[error("{0}")]
    Usage(String),
    #[error("{}", .0.join("; "))]
    Preflight(Vec<String>),
}

impl StartRefusal {
    pub(super) fn from_problem(problem: impl Into<String>) -> Self {
        Self::Preflight(vec![problem.into()])
    }

    pub fn no_terminal() -> Self {
        let fix = "give --yes, or pin `cluster.id` in the drill file";
        Self::Usage(format!("there is no terminal to ask on: {fix}"))
    }

    pub fn not_confirmed(drill: &Drill) -> Self {
        let tried = drill.describe_tried_programs();
        let touched = tried.as_deref().unwrap_or("nothing was touched");
        Self::Usage(format!("not confirmed, so {touched}"))
    }
}
