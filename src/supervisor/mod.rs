//! Owns the tasks and the token tree. It observes, asks `drill` what to do, records, and acts.

mod admission;
mod announce;
mod audit;
mod driver;
mod fire;
mod gaps;
mod keeper;
mod lifecycle;
mod monitor;
pub mod output;
mod own_operator;
mod preflight;
mod probes;
mod reboots;
mod sameness;
mod session;
mod writer;

use std::sync::{Arc, Mutex, OnceLock, PoisonError};

use futures::future::BoxFuture;
use tokio_util::sync::CancellationToken;

use self::{admission::Admission, session::Session};
use crate::{
    clock::Clock,
    cluster::{Api, world::World},
    config::Drill,
    drill::state::Run,
    journal::{Disk, Journal},
};

/// Everything that one process brings to a drill.
pub struct Launch {
    pub drill: Drill,
    pub world: Arc<dyn World>,
    pub disk: Arc<dyn Disk>,
    pub clock: Clock,
    /// Unique to this process: lower-case letters and digits.
    pub nonce: String,
    /// Names this machine to a rival.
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
    pub stop: Stop,
    pub view: View,
}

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
pub struct Stop {
    token: CancellationToken,
    signal: Arc<OnceLock<String>>,
}

impl Stop {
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

/// A read-only look at the run, for the terminal and the HTTP routes.
#[derive(Clone, Default)]
pub struct View(Arc<Mutex<Shown>>);

#[derive(Clone, Default)]
enum Shown {
    #[default]
    Starting,
    Standby,
    Running(std::sync::Weak<Session>),
    Over(Arc<Run>),
}

impl View {
    fn show(&self, shown: Shown) {
        *self.0.lock().unwrap_or_else(PoisonError::into_inner) = shown;
    }

    fn shown(&self) -> Shown {
        self.0.lock().unwrap_or_else(PoisonError::into_inner).clone()
    }

    pub fn with_run<T>(&self, look: impl FnOnce(&Run) -> T) -> Option<T> {
        match self.shown() {
            Shown::Starting | Shown::Standby => None,
            Shown::Running(session) => Some(look(session.upgrade()?.lock().journal.run())),
            Shown::Over(run) => Some(look(&run)),
        }
    }
}

impl crate::serve::Live for View {
    fn run(&self) -> Option<Run> {
        self.with_run(Run::clone)
    }

    fn ready(&self) -> bool {
        !matches!(self.shown(), Shown::Starting)
    }
}

pub enum Outcome {
    /// Ended, interrupted or superseded, with its reports written.
    Ran(Arc<Run>),
    /// Of a dry run.
    Planned(String),
    /// By a signal, before this process had any part in a run.
    Stopped,
}

/// Nothing was touched.
#[derive(Debug, Clone, PartialEq)]
pub enum Refusal {
    Usage(String),
    Preflight(Vec<String>),
}

impl Refusal {
    fn because(problem: impl Into<String>) -> Self {
        Self::Preflight(vec![problem.into()])
    }
}

/// Runs, resumes or repeats the drill. Dropping the future is what a crash does.
pub async fn run(launch: Launch) -> Result<Outcome, Refusal> {
    let api = Api::new(launch.world.api());
    let admission = tokio::select! {
        biased;
        () = launch.stop.requested() => return Ok(Outcome::Stopped),
        admission = admission::admit(&launch, &api) => admission?,
    };
    let view = launch.view.clone();
    let run = match admission {
        Admission::Planned(plan) => return Ok(Outcome::Planned(plan)),
        Admission::Finished(entries) => {
            tracing::info!(
                "this run has already ended; nothing is started, and its verdict stands"
            );
            let journal = Journal::open(launch.disk.clone(), entries);
            output::write_or_warn(&*launch.disk, output::reports(journal.run()));
            journal.run().clone()
        }
        Admission::Holder(seat) => lifecycle::run(launch, api, *seat).await,
    };
    let run = Arc::new(run);
    view.show(Shown::Over(run.clone()));
    Ok(Outcome::Ran(run))
}
