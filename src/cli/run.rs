//! `upheaval run`.

use std::{
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use super::{
    Failure,
    args::{LogFormat, RunArgs},
    block_on, print, real_world,
    signals::{self, Caught},
    simulation::{self, SimulatedWorld},
    terminal,
};
use crate::{
    clock::Clock,
    cluster::world::World,
    config::{self, Drill, DrillText, Overrides, ProbeKind},
    drill::{
        state::{Run, Verdict},
        text::plain,
    },
    input,
    journal::{self, BackgroundFolder, Disk, Folder},
    report, serve,
    sim::{Scenario, Sim},
    supervisor::{self, Consent, Launch, Outcome, Refusal, Stop, View},
};

const JUNIT_FILE: &str = "junit_upheaval.xml";

/// What a real run and a simulated one have in common.
struct Start<'a> {
    args: &'a RunArgs,
    drill: Drill,
    out: PathBuf,
    stop: Stop,
    view: View,
}

pub fn run(args: &RunArgs) -> Result<u8, Failure> {
    let result = run_and_report(args);
    terminal::end_progress();
    result
}

fn run_and_report(args: &RunArgs) -> Result<u8, Failure> {
    let drill = load(args)?;
    let suffix = if args.simulate.is_some() { "-simulated" } else { "" };
    let out = args
        .out
        .clone()
        .unwrap_or_else(|| Path::new("upheaval-out").join(format!("{}{suffix}", drill.name)));
    if let Some(folder) = args.junit_dir.as_ref().filter(|_| !args.dry_run) {
        let unusable = |error| {
            Failure::usage(format!(
                "cannot make {}: {error}; give another --junit-dir",
                folder.display()
            ))
        };
        std::fs::create_dir_all(folder).map_err(unusable)?;
    }
    let start = Start { args, drill, out, stop: Stop::default(), view: View::default() };
    if let Some(address) = args.listen {
        listen(address, start.view.clone())?;
    }
    let caught = Caught::install().map_err(Failure::usage)?;
    let outcome = match args.simulate {
        Some(scenario) => start.simulated(scenario, &caught)?,
        None => block_on(start.real(caught.clone()))?,
    };
    terminal::end_progress();
    let code = match outcome {
        Ok(Outcome::Ran(run)) => start.conclude(&run),
        Ok(Outcome::Planned(plan)) => {
            return print(format!("{plan}\nThe preflight passed. Nothing was touched.\n"))
                .map(|()| 0);
        }
        Ok(Outcome::Stopped) => signals::exit_code(&start.stop),
        Err(refusal) => return start.refused(refusal),
    };
    if args.stay && start.view.with_run(|run| run.ended.is_some()) == Some(true) {
        caught.wait_blocking(&start.stop);
    }
    Ok(code)
}

fn load(args: &RunArgs) -> Result<Drill, Failure> {
    let options = (!args.options.is_empty()).then(|| args.options.join(","));
    let flags = Overrides { seed: args.seed, to_image: args.to_image.clone(), options };
    let drill = match &args.drill {
        None => config::load(None, &flags),
        Some(path) => {
            let (name, text) = (input::name_of(path), input::read(path).map_err(Failure::usage)?);
            config::load(
                Some(DrillText { name: &name, text: &text, folder: path.parent().unwrap_or(path) }),
                &flags,
            )
        }
    };
    let drill = drill.map_err(Failure::usage)?;
    if args.round.is_some() && drill.repeat.is_none() {
        return Err(Failure::usage("--round is for a drill with `repeat`: leave it out"));
    }
    Ok(drill)
}

/// On a thread of its own, so that no visitor can slow the drill.
fn listen(address: std::net::SocketAddr, view: View) -> Result<(), Failure> {
    let unusable = |error| {
        Failure::usage(format!("cannot listen on {address}: {error}; give another --listen"))
    };
    let listener = std::net::TcpListener::bind(address).map_err(unusable)?;
    listener.set_nonblocking(true).map_err(unusable)?;
    std::thread::spawn(move || {
        block_on(async {
            serve::serve(
                tokio::net::TcpListener::from_std(listener).map_err(Failure::usage)?,
                Arc::new(view),
            )
            .await;
            Ok(())
        })
    });
    Ok(())
}

fn quoted(word: &str) -> String {
    match word.chars().all(|c| c.is_ascii_alphanumeric() || "-_./:@=,%+".contains(c)) {
        true => word.to_owned(),
        false => format!("'{}'", word.replace('\'', r"'\''")),
    }
}

impl Start<'_> {
    /// The flags that decide what the drill does.
    fn command(&self) -> String {
        let args = self.args;
        let words = [
            args.drill.as_ref().map(|path| path.display().to_string()),
            args.simulate.map(|scenario| format!("--simulate={scenario}")),
            args.to_image.as_ref().map(|images| format!("--to-image={images}")),
            (!args.options.is_empty()).then(|| format!("--options={}", args.options.join(","))),
            args.round.map(|round| format!("--round={round}")),
        ];
        words
            .into_iter()
            .flatten()
            .fold("upheaval run".to_owned(), |line, word| format!("{line} {}", quoted(&word)))
    }

    fn launch(
        &self,
        world: Arc<dyn World>,
        disk: Arc<dyn Disk>,
        clock: Clock,
        server: String,
    ) -> Launch {
        let args = self.args;
        terminal::start_logging(args.log_format, clock.clone(), &self.view);
        let consent = match () {
            () if args.dry_run => Consent::DryRun,
            () if args.yes || args.simulate.is_some() || self.drill.cluster_id.is_some() => {
                Consent::Given
            }
            () if terminal::can_ask() => Consent::Ask(terminal::ask),
            () => Consent::Unobtainable,
        };
        let host = std::env::var("HOSTNAME").or_else(|_| std::fs::read_to_string("/etc/hostname"));
        Launch {
            drill: self.drill.clone(),
            world,
            disk,
            clock,
            nonce: format!("{:012x}", rand::random::<u64>() >> 16),
            host: host.map_or_else(|_| "unknown".to_owned(), |host| host.trim().to_owned()),
            drawn_seed: rand::random::<u32>().into(),
            server,
            simulated: None,
            command: self.command(),
            run_id: args.run_id.clone(),
            only_round: args.round,
            release_version: std::env::var("RELEASE_VERSION")
                .ok()
                .filter(|it| !it.is_empty())
                .unwrap_or_else(|| "unknown".to_owned()),
            consent,
            stop: self.stop.clone(),
            view: self.view.clone(),
        }
    }

    async fn real(&self, caught: Caught) -> Result<Result<Outcome, Refusal>, Failure> {
        tokio::spawn(caught.forward(self.stop.clone()).map_err(Failure::usage)?);
        let world = real_world(&self.args.cluster).await?;
        let disk = Arc::new(BackgroundFolder::new(Folder::new(&self.out, true)));
        let (server, clock) = (world.server(), Clock::new(jiff::Timestamp::now));
        terminal::log_in_the_background();
        let outcome =
            supervisor::run(self.launch(Arc::new(world), disk.clone(), clock, server)).await;
        if let Err(error) = disk.flush() {
            tracing::warn!("the journal in {} is not whole: {error}", disk.describe());
        }
        Ok(outcome)
    }

    fn simulated(
        &self,
        scenario: Scenario,
        caught: &Caught,
    ) -> Result<Result<Outcome, Refusal>, Failure> {
        let disk = Arc::new(Folder::new(&self.out, false));
        if !self.args.dry_run {
            self.clear_earlier_simulation(&disk);
        }
        let runtime =
            tokio::runtime::Builder::new_current_thread().enable_time().start_paused(true).build();
        Ok(runtime.map_err(Failure::usage)?.block_on(async {
            let seed = self.drill.seed.unwrap_or_else(|| rand::random::<u32>().into());
            let sim = Sim::start(simulation::setup(&self.drill, scenario, seed)).await;
            let clock = simulation::clock(&sim);
            let mut launch = Launch {
                nonce: format!("sim{seed:x}"),
                host: "simulation".to_owned(),
                drawn_seed: seed,
                simulated: Some(scenario.to_string()),
                ..self.launch(
                    Arc::new(SimulatedWorld(sim)),
                    disk,
                    clock,
                    "the simulated cluster".to_owned(),
                )
            };
            // The simulated site knows only up and down, not what the real one would answer.
            for probe in &mut launch.drill.probes {
                if let ProbeKind::Http(http) = &mut probe.kind {
                    (http.expect_status, http.expect_body) = (None, None);
                }
            }
            let mut drill = std::pin::pin!(supervisor::run(launch));
            tokio::select! {
                biased;
                outcome = &mut drill => outcome,
                () = caught.poll(&self.stop) => drill.await,
            }
        }))
    }

    /// A simulated cluster ends with its process, so there is nothing to resume. A finished simulation
    /// stands only in a folder that the user named. A real run is never cleared.
    fn clear_earlier_simulation(&self, disk: &Folder) {
        while disk.lock().is_ok_and(|locked| !locked) {
            std::thread::sleep(Duration::from_millis(100));
        }
        let earlier = Run::replay(&journal::read(disk).unwrap_or_default());
        if earlier.header.simulated.is_some()
            && (self.args.out.is_none() || earlier.ended.is_none())
        {
            // If this fails, the run says what is wrong with the folder.
            let _ = std::fs::remove_file(self.out.join(journal::FILE));
            let _ = std::fs::remove_file(self.out.join(".holder"));
            let _ = std::fs::remove_dir_all(self.out.join("snapshot"));
        }
    }

    fn refused(&self, refusal: Refusal) -> Result<u8, Failure> {
        let simulated = if self.args.simulate.is_some() { " of the simulated cluster" } else { "" };
        let failure = match refusal {
            Refusal::Usage(message) => Failure::usage(plain(&message)),
            Refusal::Preflight(problems) => {
                let lines: String =
                    problems.iter().map(|problem| format!("\n  - {}", plain(problem))).collect();
                Failure {
                    code: 3,
                    message: format!("the preflight{simulated} refused the drill:{lines}"),
                }
            }
        };
        if self.args.log_format == LogFormat::Json {
            tracing::error!("{}", failure.message);
            return Ok(failure.code);
        }
        Err(failure)
    }

    fn conclude(&self, run: &Run) -> u8 {
        if let Some(folder) = &self.args.junit_dir {
            supervisor::output::write_or_warn(
                &Folder::new(folder, false),
                vec![(JUNIT_FILE.to_owned(), report::junit(run))],
            );
        }
        if let Err(failure) = print(format!(
            "{}\nReports: {}\n",
            report::summary(run),
            self.out.join("report.html").display()
        )) {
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
