//! `upheaval run`.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use super::args::RunArgs;
use super::command::{CommandError, CommandResult, block_on, print};
use super::signals::SignalHandlers;
use super::simulation::SimulatedWorld;
use super::stand_ins::StandIns;
use super::terminal::LogFormat;
use super::{signals, simulation, terminal};
use crate::clock::Clock;
use crate::cluster::outside_world::OutsideWorld;
use crate::drill::Drill;
use crate::drill_file::{DrillText, FlagOverrides};
use crate::journal::{BackgroundFolder, DiskFolder, OutputFolder};
use crate::sim::Simulator;
use crate::sim::hooks::NoHooks;
use crate::sim::setup::Scenario;
use crate::state::{Run, Verdict};
use crate::supervisor::{Consent, RunContext, RunOutcome, RunView, StartRefusal, StopSignal};
use crate::text::sanitize;
use crate::{drill_file, input, journal, report, serve, supervisor};

const JUNIT_FILE: &str = "junit_upheaval.xml";

/// What a real run and a simulated one have in common.
struct RunCommand<'a> {
    args: &'a RunArgs,
    drill: Drill,
    out: PathBuf,
    stop: StopSignal,
    view: RunView,
}

type SupervisorResult = Result<RunOutcome, StartRefusal>;

/// Runs the drill, prints its result, and returns the exit code.
pub fn run(args: &RunArgs) -> CommandResult {
    let drill = load_drill(args)?;
    let suffix = if args.simulate.is_some() { "-simulated" } else { "" };
    let default_out = Path::new("upheaval-out").join(format!("{}{suffix}", drill.name));
    let out = args.out.clone().unwrap_or(default_out);
    if let Some(folder) = args.junit_dir.as_ref().filter(|_| !args.dry_run) {
        let name = folder.display();
        let unusable = |error| format!("cannot make {name}: {error}; give another --junit-dir");
        std::fs::create_dir_all(folder).map_err(unusable).map_err(CommandError::usage)?;
    }
    let command = RunCommand { args, drill, out, stop: <_>::default(), view: <_>::default() };
    if let Some(address) = args.listen {
        listen(address, command.view.clone())?;
    }
    let handlers = SignalHandlers::install().map_err(CommandError::usage)?;
    let outcome = match args.simulate {
        Some(scenario) => command.simulated(scenario, &handlers)?,
        None => block_on(command.real(handlers.clone()))?,
    };
    terminal::end_progress();
    let code = match outcome {
        Ok(RunOutcome::Ran(run)) => command.print_result(&run),
        Ok(RunOutcome::Planned(plan)) => {
            print(format!("{plan}\nThe preflight passed. Nothing was touched.\n"))?;
            return Ok(0);
        }
        Ok(RunOutcome::Stopped) => signals::exit_code(&command.stop),
        Err(refusal) => return command.refused(refusal),
    };
    if args.stay && command.view.with_run(|run| run.ended.is_some()) == Some(true) {
        handlers.wait_blocking(&command.stop);
    }
    Ok(code)
}

impl RunCommand<'_> {
    async fn real(&self, handlers: SignalHandlers) -> CommandResult<SupervisorResult> {
        tokio::spawn(handlers.forward(self.stop.clone()).map_err(CommandError::usage)?);
        let world = self.args.cluster.real_world()?;
        let disk = Arc::new(BackgroundFolder::new(DiskFolder::new(&self.out, true)));
        let (server, clock) = (world.server(), Clock::new(jiff::Timestamp::now));
        terminal::log_in_the_background();
        let context = self.context(Arc::new(world), disk.clone(), clock, server);
        let outcome = supervisor::run(context).await;
        if let Err(error) = disk.flush() {
            tracing::warn!("the journal in {} is not whole: {error}", disk.describe());
        }
        Ok(outcome)
    }

    fn simulated(
        &self,
        scenario: Scenario,
        handlers: &SignalHandlers,
    ) -> CommandResult<SupervisorResult> {
        let disk = Arc::new(DiskFolder::new(&self.out, false));
        if !self.args.dry_run {
            self.clear_earlier_simulation(&disk);
        }
        let runtime =
            tokio::runtime::Builder::new_current_thread().enable_time().start_paused(true).build();
        Ok(runtime.map_err(CommandError::usage)?.block_on(async {
            let seed = self.drill.seed.unwrap_or_else(|| rand::random::<u32>().into());
            let setup = simulation::setup(&self.drill, scenario, seed);
            let sim = Simulator::start(setup, Arc::new(NoHooks)).await;
            let clock = sim.cluster.world.clock;
            let clock = Clock::new(move || clock.now());
            let server = "the simulated cluster".to_owned();
            let mut context = RunContext {
                nonce: format!("sim{seed:x}"),
                host: "simulation".to_owned(),
                drawn_seed: seed,
                simulated: Some(scenario.to_string()),
                ..self.context(Arc::new(SimulatedWorld(sim)), disk, clock, server)
            };
            StandIns::substitute(&mut context.drill);
            // The simulated site knows only up and down, not what the real one would answer.
            for probe in &mut context.drill.settings.probes {
                (probe.expect_status, probe.expect_body) = (None, None);
            }
            let mut drill = std::pin::pin!(supervisor::run(context));
            tokio::select! {
                biased;
                outcome = &mut drill => outcome,
                () = handlers.poll(&self.stop) => drill.await,
            }
        }))
    }

    /// A simulated cluster ends with its process, so there is nothing to resume. A finished simulation
    /// stands only in a folder that the user named. A real run is never cleared.
    fn clear_earlier_simulation(&self, disk: &DiskFolder) {
        while disk.lock().is_ok_and(|locked| !locked) {
            std::thread::sleep(Duration::from_millis(100));
        }
        let earlier = Run::replay(&journal::read(disk).unwrap_or_default());
        let keep = self.args.out.is_some() && earlier.ended.is_some();
        if earlier.header.simulated.is_some() && !keep {
            // If this fails, the run says what is wrong with the folder.
            let _ = std::fs::remove_file(self.out.join(journal::FILE));
            let _ = std::fs::remove_file(self.out.join(".holder"));
            let _ = std::fs::remove_dir_all(self.out.join("snapshot"));
        }
    }

    fn context(
        &self,
        world: Arc<dyn OutsideWorld>,
        disk: Arc<dyn OutputFolder>,
        clock: Clock,
        server: String,
    ) -> RunContext {
        let args = self.args;
        terminal::start_logging(args.log_format, clock.clone(), &self.view);
        let confirmed = args.yes || args.simulate.is_some() || self.drill.cluster.id.is_some();
        let consent = match () {
            () if args.dry_run => Consent::DryRun,
            () if confirmed => Consent::Given,
            () if terminal::can_ask() => Consent::Ask(terminal::ask),
            () => Consent::Unobtainable,
        };
        let release_version = std::env::var("RELEASE_VERSION").ok().filter(|it| !it.is_empty());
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
            command: command_line(args),
            run_id: args.run_id.clone(),
            only_round: args.round,
            release_version: release_version.unwrap_or_else(|| "unknown".to_owned()),
            consent,
            stop: self.stop.clone(),
            view: self.view.clone(),
        }
    }

    fn refused(&self, refusal: StartRefusal) -> CommandResult {
        let simulated = if self.args.simulate.is_some() { " of the simulated cluster" } else { "" };
        let failure = match refusal {
            StartRefusal::Usage(message) => CommandError::usage(sanitize(&message)),
            StartRefusal::Preflight(problems) => {
                let lines =
                    String::from_iter(problems.iter().map(|it| format!("\n  - {}", sanitize(it))));
                let message = format!("the preflight{simulated} refused the drill:{lines}");
                CommandError { code: 3, message }
            }
        };
        if self.args.log_format == LogFormat::Json {
            tracing::error!("{}", failure.message);
            return Ok(failure.code);
        }
        Err(failure)
    }

    fn print_result(&self, run: &Run) -> u8 {
        if let Some(folder) = &self.args.junit_dir {
            let files = vec![(JUNIT_FILE.to_owned(), report::junit(run))];
            supervisor::output::write_or_warn(&DiskFolder::new(folder, false), files);
        }
        let (summary, html) = (report::summary(run), self.out.join("report.html"));
        if let Err(failure) = print(format!("{summary}\nReports: {}\n", html.display())) {
            tracing::warn!("{}", failure.message);
        }
        match run.verdict() {
            Verdict::Pass => 0,
            Verdict::Fail => 1,
            Verdict::Inconclusive => 4,
            Verdict::Interrupted => signals::exit_code(&self.stop),
        }
    }
}

fn load_drill(args: &RunArgs) -> CommandResult<Drill> {
    let options = joined_options(args);
    let flags = FlagOverrides { seed: args.seed, to_image: args.to_image.clone(), options };
    let drill = match &args.drill {
        None => drill_file::load(None, &flags),
        Some(path) => {
            let (name, folder) = (input::name_of(path), path.parent().unwrap_or(path));
            let text = input::read(path).map_err(CommandError::usage)?;
            drill_file::load(Some(DrillText { name: &name, text: &text, folder }), &flags)
        }
    };
    let drill = drill.map_err(CommandError::usage)?;
    if args.round.is_some() && drill.repeat.is_none() {
        return Err(CommandError::usage("--round is for a drill with `repeat`: leave it out"));
    }
    Ok(drill)
}

/// On a thread of its own, so that no visitor can slow the drill.
fn listen(address: std::net::SocketAddr, view: RunView) -> CommandResult<()> {
    let unusable = |error| {
        CommandError::usage(format!("cannot listen on {address}: {error}; give another --listen"))
    };
    let listener = std::net::TcpListener::bind(address).map_err(unusable)?;
    listener.set_nonblocking(true).map_err(unusable)?;
    std::thread::spawn(move || {
        block_on(async {
            let listener = tokio::net::TcpListener::from_std(listener);
            serve::serve(listener.map_err(CommandError::usage)?, Arc::new(view)).await;
            Ok(())
        })
    });
    Ok(())
}

/// Returns a command line with only the arguments that decide what the drill does.
fn command_line(args: &RunArgs) -> String {
    let flag = |name: &str, value: String| [name.to_owned(), value];
    let mut words = Vec::from_iter(args.drill.iter().map(|path| path.display().to_string()));
    words.extend(args.to_image.iter().flat_map(|images| flag("--to-image", images.clone())));
    words.extend(joined_options(args).into_iter().flat_map(|options| flag("--options", options)));
    words.extend(args.round.iter().flat_map(|round| flag("--round", round.to_string())));
    // Quoting fails only on a NUL, which no argument can hold.
    let words = shlex::try_join(words.iter().map(String::as_str)).unwrap_or_default();
    let simulate = args.simulate.map(|it| format!(" --simulate={it}")).unwrap_or_default();
    format!("upheaval run {words}{simulate}")
}

fn joined_options(args: &RunArgs) -> Option<String> {
    (!args.options.is_empty()).then(|| args.options.join(","))
}
