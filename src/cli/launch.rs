//! Starts the supervisor on a real cluster or a simulated one, for `run` and for each try of `shrink`.

use super::lab::PreparedLab;
use std::path::PathBuf;
use std::sync::Arc;

use super::command::{CommandError, CommandResult};
use super::signals::SignalHandlers;
use super::simulation::SimulatedWorld;
use super::stand_ins::StandInDeployments;
use super::terminal::LogFormat;
use super::{simulation, terminal};
use crate::cluster::kubeconfig::KubeconfigFlags;
use crate::common::clock::Clock;
use crate::common::text::sanitize;
use crate::config::LabSettings;
use crate::drill::Drill;
use crate::journal::Verdict;
use crate::journal::storage::{BackgroundOutputFolder, DiskFolder, OutputFolder};
use crate::lab::LabFolder;
use crate::sim::Simulator;
use crate::sim::hooks::NoHooks;
use crate::sim::setup::Scenario;
use crate::supervisor::outside_world::{Connection, RealWorld};
use crate::supervisor::{self, Consent, RunContext, RunOutcome, RunView, StartRefusal, StopSignal};

/// Within the output folder.
pub const LAB_LOGS: &str = "evidence/lab";

pub struct Launch {
    pub drill: Drill,
    pub out: PathBuf,
    pub consent: Consent,
    /// The command line, without its seed.
    pub command: String,
    pub run_id: Option<String>,
    pub only_round: Option<u64>,
    /// `None` for no log.
    pub log_format: Option<LogFormat>,
    pub stop: StopSignal,
    pub view: RunView,
}

pub type LaunchResult = Result<RunOutcome, StartRefusal>;

impl Launch {
    pub async fn run_on_cluster(&self, connection: Connection) -> LaunchResult {
        let disk = Arc::new(BackgroundOutputFolder::new(DiskFolder::new(&self.out, true)));
        terminal::log_in_the_background();
        let context = self.run_context(connection, disk.clone(), Clock::new(jiff::Timestamp::now));
        let outcome = supervisor::run_drill(context).await;
        if let Err(error) = disk.flush() {
            tracing::warn!("the journal in {} is incomplete: {error}", disk.describe());
        }
        outcome
    }

    /// The lab has ended when this returns. Its logs are kept unless the drill passes.
    pub async fn run_in_lab(&self, settings: &LabSettings) -> CommandResult<LaunchResult> {
        self.start_logging(Clock::new(jiff::Timestamp::now));
        let prepared = tokio::select! {
            prepared = PreparedLab::new(&self.drill, settings, true) => prepared?,
            () = self.stop.requested() => return Ok(Ok(RunOutcome::Stopped)),
        };
        let lab = PreparedLab::spawn(LabFolder::temporary().map_err(CommandError::cluster)?)?;
        let started = tokio::select! {
            started = prepared.start(&lab) => started,
            () = self.stop.requested() => return Ok(Ok(RunOutcome::Stopped)),
        };
        let logs = self.out.join(LAB_LOGS);
        let keep_logs = || {
            let kept = lab.folder.copy_logs_to(&logs);
            kept.inspect_err(|error| tracing::warn!("cannot keep the lab's logs: {error}")).is_ok()
        };
        if let Err(mut failure) = started {
            if !matches!(self.consent, Consent::DryRun) && keep_logs() {
                failure.message += &format!("\nIts logs are in {}.", logs.display());
            }
            return Err(failure);
        }
        let access = KubeconfigFlags { kubeconfig: Some(lab.folder.kubeconfig()), context: None };
        let connection = RealWorld::connect_with(access, lab.folder.variables());
        let outcome = self.run_on_cluster(connection.map_err(CommandError::cluster)?).await;
        let has_failed = match &outcome {
            Ok(RunOutcome::Ran(run)) => run.verdict() != Verdict::Pass,
            Err(StartRefusal::Preflight(_)) => !matches!(self.consent, Consent::DryRun),
            _ => false,
        };
        if has_failed && keep_logs() {
            tracing::info!("the lab's logs are in {}", logs.display());
        }
        Ok(outcome)
    }

    pub fn run_simulated(
        &self,
        scenario: Scenario,
        disk: Arc<DiskFolder>,
        handlers: &SignalHandlers,
    ) -> CommandResult<LaunchResult> {
        let runtime =
            tokio::runtime::Builder::new_current_thread().enable_time().start_paused(true).build();
        Ok(runtime.map_err(CommandError::usage)?.block_on(async {
            let seed = self.drill.seed.unwrap_or_else(|| rand::random::<u32>().into());
            let setup = simulation::setup_for_drill(&self.drill, scenario, seed);
            let sim = Simulator::start(setup, Arc::new(NoHooks)).await;
            let clock = sim.cluster.world.clock;
            let connection = (Arc::new(SimulatedWorld(sim)) as _, simulation::SERVER.to_owned());
            let mut context = RunContext {
                nonce: format!("sim{seed:x}"),
                host: "simulation".to_owned(),
                drawn_seed: seed,
                simulated: Some(scenario.to_string()),
                ..self.run_context(connection, disk, Clock::new(move || clock.now()))
            };
            StandInDeployments::retarget_drill(&mut context.drill);
            // The simulated site knows only up and down, not what the real one would answer.
            for probe in &mut context.drill.settings.probes {
                (probe.expect_status, probe.expect_body) = (None, None);
            }
            let mut drill = std::pin::pin!(supervisor::run_drill(context));
            tokio::select! {
                biased;
                outcome = &mut drill => outcome,
                () = handlers.poll_until_signalled(&self.stop) => drill.await,
            }
        }))
    }

    fn start_logging(&self, clock: Clock) {
        if let Some(format) = self.log_format {
            terminal::start_logging(format, clock, Some(&self.view));
        }
    }

    fn run_context(
        &self,
        (world, server): Connection,
        disk: Arc<dyn OutputFolder>,
        clock: Clock,
    ) -> RunContext {
        self.start_logging(clock.clone());
        let release_version =
            std::env::var("RELEASE_VERSION").ok().filter(|version| !version.is_empty());
        let host = std::env::var("HOSTNAME").or_else(|_| std::fs::read_to_string("/etc/hostname"));
        RunContext {
            drill: self.drill.clone(),
            world,
            disk,
            clock,
            nonce: format!("{:012x}", rand::random::<u64>() >> 16),
            host: host.map_or_else(|_| "unknown".to_owned(), |host| host.trim().to_owned()),
            drawn_seed: rand::random::<u32>().into(),
            server,
            simulated: None,
            command: self.command.clone(),
            run_id: self.run_id.clone(),
            only_round: self.only_round,
            release_version: release_version.unwrap_or_else(|| "unknown".to_owned()),
            consent: self.consent,
            stop: self.stop.clone(),
            view: self.view.clone(),
        }
    }
}

pub fn refusal_to_error(refusal: StartRefusal, is_simulated: bool) -> CommandError {
    match refusal {
        StartRefusal::Usage(message) => CommandError::usage(sanitize(&message)),
        StartRefusal::Preflight(problems) => {
            let simulated = if is_simulated { " of the simulated cluster" } else { "" };
            let lines = problems.iter().map(|problem| format!("\n  - {}", sanitize(problem)));
            let lines = String::from_iter(lines);
            let message = format!("the preflight{simulated} refused the drill:{lines}");
            CommandError { code: 3, message }
        }
    }
}
