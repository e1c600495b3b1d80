//! Runs one try: a replay in a folder of its own, which resumes like any run.

use std::sync::Arc;
use std::time::{Duration, Instant};

use super::subject::FailureToShrink;
use crate::cli::command::{CommandError, CommandResult, new_runtime};
use crate::cli::launch::{Launch, LaunchResult, refusal_to_error};
use crate::cli::signals::SignalHandlers;
use crate::cli::terminal::{self, LogFormat};
use crate::common::text::sanitize;
use crate::config::LabSettings;
use crate::journal::Run;
use crate::journal::storage::DiskFolder;
use crate::report::SCHEDULE_FILE;
use crate::sim::setup::Scenario;
use crate::supervisor::outside_world::Connection;
use crate::supervisor::{Consent, RunOutcome, StartRefusal, StopSignal};

const ASK_AGAIN_EVERY: Duration = Duration::from_secs(5);

pub struct TryRunner<'a> {
    subject: &'a FailureToShrink,
    pub stop: StopSignal,
    handlers: SignalHandlers,
    cluster: ClusterUnderTest,
    /// Whether a try has finished, which shows that this is the right cluster, and that it was fit.
    has_run: bool,
}

enum ClusterUnderTest {
    Simulated(Scenario),
    Lab(tokio::runtime::Runtime, Box<LabSettings>),
    Real(tokio::runtime::Runtime, Connection),
}

impl<'a> TryRunner<'a> {
    pub fn new(subject: &'a FailureToShrink) -> CommandResult<Self> {
        let handlers = SignalHandlers::install().map_err(CommandError::usage)?;
        let stop = StopSignal::default();
        let cluster = match subject.scenario {
            Some(scenario) => ClusterUnderTest::Simulated(scenario),
            None => {
                let runtime = new_runtime()?;
                let forward =
                    runtime.block_on(async { handlers.clone().forward_first_signal(stop.clone()) });
                runtime.spawn(forward.map_err(CommandError::usage)?);
                match subject.drill.lab.clone() {
                    Some(lab) => ClusterUnderTest::Lab(runtime, lab.into()),
                    None => ClusterUnderTest::Real(runtime, subject.args.cluster.connect_world()?),
                }
            }
        };
        Ok(Self { subject, stop, handlers, cluster, has_run: false })
    }

    fn prepare_launch(&self, number: usize, faults: &[usize], consent: Consent) -> Launch {
        let subject @ FailureToShrink { args, .. } = self.subject;
        let out = subject.try_folder(number);
        let mut drill = subject.drill.clone().replaying(subject.schedule_with_only(faults));
        // A try is meant to fail, so it sends no alarm. A simulated try has a new cluster, and needs no reset.
        drill.settings.notify.clear();
        drill.settings.reset = drill.settings.reset.take().filter(|_| subject.scenario.is_none());
        drill.settings.reset.iter_mut().for_each(|reset| reset.after_any_verdict = true);
        // With one seed, a simulation would only repeat itself.
        drill.settings.seed = Some(subject.seed.wrapping_add(number as u64 - 1));
        let schedule = ("--schedule", out.join(SCHEDULE_FILE).display().to_string());
        Launch {
            command: args.drill.run_command_line([schedule], &args.cluster, subject.scenario),
            drill,
            out,
            consent,
            run_id: None,
            only_round: None,
            log_format: (subject.scenario.is_none() || crate::cli::verbosity::is_verbose())
                .then_some(LogFormat::Plain),
            stop: self.stop.clone(),
            view: <_>::default(),
        }
    }

    /// Asks once for all tries, with the plan of the next.
    pub fn obtain_consent(&self, number: usize, faults: &[usize]) -> CommandResult<()> {
        let is_given = self.subject.args.yes || self.subject.drill.cluster.id.is_some();
        let (ClusterUnderTest::Real(runtime, connection), false) = (&self.cluster, is_given) else {
            return Ok(());
        };
        if !terminal::is_interactive() {
            return Err(CommandError::usage(StartRefusal::no_terminal()));
        }
        let planned = runtime.block_on(
            self.prepare_launch(number, faults, Consent::DryRun).run_on_cluster(connection.clone()),
        );
        let agreed = match planned.map_err(|refusal| refusal_to_error(refusal, false))? {
            RunOutcome::Planned(plan) => runtime.block_on(async {
                let question = terminal::ask_to_proceed(format!(
                    "{plan}\nThis is done again and again, with fewer faults.\n"
                ));
                tokio::select! { agreed = question => agreed, () = self.stop.requested() => false }
            }),
            _ => false,
        };
        let declined = || CommandError::usage(StartRefusal::not_confirmed(&self.subject.drill));
        agreed.then_some(()).ok_or_else(declined)
    }

    /// Returns `None` after a signal. The cluster gets `settleTimeout` to be fit again, but no time past the `deadline`.
    pub fn run(
        &mut self,
        number: usize,
        faults: &[usize],
        deadline: Option<Instant>,
    ) -> CommandResult<Option<Arc<Run>>> {
        let launch = self.prepare_launch(number, faults, Consent::Given);
        if self.subject.has_own_cluster() {
            // The cluster has ended with the process that was interrupted.
            let _ = std::fs::remove_dir_all(&launch.out);
        }
        let outcome = match &mut self.cluster {
            ClusterUnderTest::Simulated(scenario) => {
                let disk = Arc::new(DiskFolder::new(&launch.out, false));
                launch.run_simulated(*scenario, disk, &self.handlers)?
            }
            ClusterUnderTest::Lab(runtime, lab) => runtime.block_on(launch.run_in_lab(lab))?,
            ClusterUnderTest::Real(runtime, connection) => {
                let patience =
                    if self.has_run { launch.drill.upgrade.settle_timeout } else { Duration::ZERO };
                let limit = deadline.into_iter().fold(Instant::now() + patience, Instant::min);
                if self.has_run && launch.drill.reset.is_some() {
                    let reconnect = connection.0.reconnect(connection.0.context_name());
                    *connection = runtime.block_on(reconnect).map_err(CommandError::cluster)?;
                }
                runtime.block_on(run_when_ready(&launch, connection, limit))
            }
        };
        match outcome.map_err(|refusal| self.explain_refusal(refusal))? {
            RunOutcome::Ran(run) | RunOutcome::Repeated(run) if self.stop.signal().is_none() => {
                self.has_run = true;
                Ok(Some(run))
            }
            _ => Ok(None),
        }
    }

    fn explain_refusal(&self, refusal: StartRefusal) -> CommandError {
        let mut error = refusal_to_error(refusal, self.subject.scenario.is_some());
        if error.code == 3 && !self.subject.has_own_cluster() {
            error.message += "\nRepair the cluster, and run the same command again.";
            if self.subject.drill.reset.is_none() {
                error.message += " With `reset` in the drill file, it is rebuilt between tries.";
            }
        }
        error
    }

    /// Does not wait for a blocking task, such as a question that nobody answered.
    pub fn shut_down_runtime(self) {
        if let ClusterUnderTest::Real(runtime, _) | ClusterUnderTest::Lab(runtime, _) = self.cluster
        {
            runtime.shutdown_background();
        }
    }
}

async fn run_when_ready(launch: &Launch, connection: &Connection, limit: Instant) -> LaunchResult {
    let mut has_warned = false;
    loop {
        match launch.run_on_cluster(connection.clone()).await {
            Err(StartRefusal::Preflight(problems)) if Instant::now() < limit => {
                if !std::mem::replace(&mut has_warned, true) {
                    tracing::warn!(
                        "waiting for a healthy cluster: {}",
                        sanitize(&problems.join("; "))
                    );
                }
                tokio::select! {
                    () = tokio::time::sleep(ASK_AGAIN_EVERY) => {}
                    () = launch.stop.requested() => return Ok(RunOutcome::Stopped),
                }
            }
            outcome => return outcome,
        }
    }
}
