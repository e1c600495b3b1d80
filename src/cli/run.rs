//! `upheaval run`.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use super::args::RunArgs;
use super::command::{CommandError, CommandResult, block_on, print, verdict_exit_code};
use super::drill_args::load_schedule;
use super::launch::{LAB_LOGS, Launch, LaunchResult, refusal_to_error};
use super::signals::SignalHandlers;
use super::terminal::LogFormat;
use super::{signals, terminal, verbosity};
use crate::common::text::sanitize;
use crate::common::time::format_time;
use crate::drill::Drill;
use crate::journal::storage::{DiskFolder, OutputFolder};
use crate::journal::{Run, storage};
use crate::report;
use crate::supervisor::{
    Consent, RunOutcome, RunView, StartRefusal, delivery, describe_owed_heals, output, serve,
};

/// Runs the drill, prints its result, and returns the exit code.
pub fn run(args: &RunArgs) -> CommandResult {
    let launch = prepare_launch(args)
        .map_err(|failure| with_owed_heals(failure, None, args.out.as_deref()))?;
    args.job.open_outputs(args.dry_run)?;
    if let Some(address) = args.listen {
        start_http_server(address, launch.view.clone())?;
    }
    let handlers = SignalHandlers::install().map_err(CommandError::usage)?;
    let is_replaced = (args.simulate.is_some() || launch.drill.lab.is_some()) && args.out.is_none();
    let may_repeat = args.run_id.is_some() || args.dry_run || is_replaced;
    let disk = Arc::new(DiskFolder::new(&launch.out, false));
    // This is read first, so that a standby with the holder's folder still ends with the holder's verdict.
    let delivered = if may_repeat { None } else { delivery::delivered_run_end_time(&*disk) };
    let earlier = (!args.dry_run && (args.simulate.is_some() || launch.drill.lab.is_some()))
        .then(|| clear_earlier_run(&disk, &launch.out, args.out.is_some()))
        .flatten();
    let outcome = match args.simulate {
        Some(scenario) => launch.run_simulated(scenario, disk, &handlers)?,
        None => block_on(async {
            // The run takes the folder's lock itself.
            drop(disk);
            let forward = handlers.clone().forward_first_signal(launch.stop.clone());
            tokio::spawn(forward.map_err(CommandError::usage)?);
            let outcome = match (&launch.drill.lab, earlier) {
                (Some(_), Some(run)) => Ok(answer_with_earlier_run(args, &launch, run)),
                (Some(lab), None) => launch.run_in_lab(lab).await,
                (None, _) => match args.cluster.connect_world() {
                    Ok(connection) => Ok(launch.run_on_cluster(connection).await),
                    Err(failure) => {
                        Err(with_owed_heals(failure, Some(&launch.drill), Some(&launch.out)))
                    }
                },
            };
            outcome.inspect_err(|failure| write_refusal_reports(args, &launch, failure))
        })
        .inspect_err(|_| terminal::clear_progress_display())?,
    };
    terminal::clear_progress_display();
    let outcome = match outcome {
        Ok(RunOutcome::Ran(run) | RunOutcome::Repeated(run))
            if delivered.is_some() && run.ended == delivered =>
        {
            Err(already_ended_refusal(&launch, &run))
        }
        outcome => outcome,
    };
    // Whoever sent a signal may not be waiting for the verdict.
    let was_stopped = launch.stop.signal().is_some();
    let code = match outcome {
        Ok(RunOutcome::Ran(run)) => report_verdict(args, &launch, &run, false),
        Ok(RunOutcome::Repeated(run)) => report_verdict(args, &launch, &run, true),
        Ok(RunOutcome::Planned(plan)) => {
            let tried = launch.drill.describe_tried_programs().filter(|_| args.simulate.is_none());
            let touched = tried.as_deref().unwrap_or("Nothing was touched");
            print(format!("{plan}\nThe preflight passed. {touched}.\n"))?;
            return Ok(0);
        }
        Ok(RunOutcome::Stopped) => signals::exit_code(&launch.stop),
        Err(refusal) => {
            let failure = refusal_to_error(refusal, args.simulate.is_some());
            write_refusal_reports(args, &launch, &failure);
            if args.log_format != LogFormat::Json {
                return Err(failure);
            }
            tracing::error!("{}", failure.message);
            return Ok(failure.code);
        }
    };
    if launch.view.with_run(|run| run.ended.is_some()) == Some(true) {
        if args.stay {
            handlers.block_until_signalled(&launch.stop);
        }
        if !was_stopped {
            delivery::mark_verdict_delivered(&launch.out);
        }
    }
    Ok(code)
}

/// For a folder that holds a run which a new lab must not replace.
fn answer_with_earlier_run(args: &RunArgs, launch: &Launch, run: Run) -> LaunchResult {
    if run.ended.is_none() {
        let folder = launch.out.display();
        let refusal =
            format!("{folder} holds an unfinished run on another cluster: give another --out");
        Err(StartRefusal::Usage(refusal))
    } else if args.run_id.is_some() && args.run_id == run.header.run_id {
        Ok(RunOutcome::Repeated(run.into()))
    } else {
        Err(already_ended_refusal(launch, &run))
    }
}

fn already_ended_refusal(launch: &Launch, run: &Run) -> StartRefusal {
    let folder = launch.out.display();
    let refusal = format!(
        "{folder} holds a run that ended at {} with the verdict {}, so nothing was run now: for a new \
         run give another --out, and to see the old one run `upheaval report {folder}`",
        format_time(run.ended.unwrap_or_default()),
        run.verdict(),
    );
    StartRefusal::Preflight([vec![refusal], describe_owed_heals(Some(&launch.drill), run)].concat())
}

/// Adds the heals that an earlier run still owes. Admission does that itself for a later refusal.
fn with_owed_heals(
    mut failure: CommandError,
    drill: Option<&Drill>,
    out: Option<&Path>,
) -> CommandError {
    let run = out.and_then(|out| storage::replay_file(&out.join(storage::FILE)).ok()?);
    for owed in run.iter().flat_map(|run| describe_owed_heals(drill, run)) {
        failure.message += &format!("\n{}", sanitize(&owed));
    }
    failure
}

fn prepare_launch(args: &RunArgs) -> CommandResult<Launch> {
    let mut drill = args.drill.load(args.seed, args.simulate.is_some(), &args.cluster)?;
    if args.round.is_some() && drill.repeat.is_none() {
        return Err(CommandError::usage("--round is for a drill with `repeat`: leave it out"));
    }
    let last = drill.planned_rounds();
    if let Some((round, last)) = args.round.zip(last).filter(|(round, last)| round > last) {
        let fix = "give one that it has, or raise `repeat.times`";
        return Err(CommandError::usage(format!(
            "--round {round} is past the drill's last round, {last}: {fix}"
        )));
    }
    if let Some(path) = &args.schedule {
        let schedule = load_schedule(path, &mut drill)?;
        drill = drill.replaying(schedule);
    }
    let consent = if args.dry_run {
        Consent::DryRun
    } else if args.yes
        || args.simulate.is_some()
        || drill.lab.is_some()
        || drill.cluster.id.is_some()
    {
        Consent::Given
    } else if terminal::is_interactive() {
        Consent::Ask(terminal::ask_to_proceed)
    } else {
        Consent::Unobtainable
    };
    let round = args.round.map(|round| ("--round", round.to_string()));
    let schedule = args.schedule.as_ref().map(|path| ("--schedule", path.display().to_string()));
    Ok(Launch {
        out: args.out.clone().unwrap_or_else(|| default_output_folder(args, &drill)),
        command: args.drill.run_command_line(
            round.into_iter().chain(schedule),
            &args.cluster,
            args.simulate,
        ),
        drill,
        consent,
        run_id: args.run_id.clone(),
        only_round: args.round,
        log_format: Some(args.log_format),
        stop: <_>::default(),
        view: <_>::default(),
    })
}

fn default_output_folder(args: &RunArgs, drill: &Drill) -> PathBuf {
    let lab = if args.drill.lab { "-lab" } else { "" };
    let place = if args.simulate.is_some() { "-simulated" } else { lab };
    let replay = if args.schedule.is_some() { "-replay" } else { "" };
    Path::new("upheaval-out").join(format!("{}{place}{replay}", drill.name))
}

/// A simulated cluster or a lab ends with its process, so there is nothing to resume. Its finished run is
/// kept only in a folder that the user named. Any other run is never cleared. Returns the run that stays.
fn clear_earlier_run(disk: &DiskFolder, out: &Path, is_named: bool) -> Option<Run> {
    while disk.lock().is_ok_and(|locked| !locked) {
        std::thread::sleep(Duration::from_millis(100));
    }
    let entries = storage::read(disk).ok()?;
    if entries.is_empty() {
        // A lab whose drill was refused leaves its logs, and no journal.
        let _ = std::fs::remove_dir_all(out.join(LAB_LOGS));
        return None;
    }
    let earlier = Run::replay(&entries);
    if !earlier.header.had_a_cluster_of_its_own() || is_named && earlier.ended.is_some() {
        return Some(earlier);
    }
    // If this fails, the run says what is wrong with the folder.
    let _ = std::fs::remove_file(out.join(storage::FILE));
    let _ = std::fs::remove_file(out.join(".holder"));
    let _ = std::fs::remove_dir_all(out.join("snapshot"));
    let _ = std::fs::remove_dir_all(out.join(LAB_LOGS));
    None
}

/// Writes reports of the refusal for a pipeline to show. No journal is written, so the next try starts afresh.
fn write_refusal_reports(args: &RunArgs, launch: &Launch, failure: &CommandError) {
    if failure.code != 3 || args.dry_run {
        return;
    }
    let simulated = args.simulate.map(|scenario| scenario.to_string());
    let run =
        report::run_for_refusal(&launch.drill, simulated, &failure.message, jiff::Timestamp::now());
    args.job.write_junit_dir(&launch.drill, &run);
    let disk = DiskFolder::new(&launch.out, false);
    // The reports of another run stay.
    if !launch.out.join(storage::FILE).exists() && disk.lock().is_ok_and(|locked| locked) {
        output::write_or_warn(&disk, output::report_files(&run));
    }
}

fn report_verdict(args: &RunArgs, launch: &Launch, run: &Run, is_repeated: bool) -> u8 {
    args.job.write_junit_dir(&launch.drill, run);

    let mut text = report::summary(run, verbosity::summary_detail());
    if let Some(ended) = run.ended.filter(|_| is_repeated) {
        let fix = if args.run_id.is_some() { "--out and --run-id" } else { "--out" };
        let note = format!(
            "\nNOTHING WAS RUN NOW. This is the verdict of a run that ended at {}.\nFor a new run, give another {fix}.",
            format_time(ended)
        );
        text.insert_str(text.find('\n').unwrap_or(0), &note);
    }
    let html = launch.out.join("report.html");
    let commands = report::schedule::replay_and_shrink_hint(run, &launch.out);
    if let Err(failure) = print(format!("{text}\nReports: {}\n{commands}", html.display())) {
        tracing::warn!("{}", failure.message);
    }
    verdict_exit_code(run.verdict(), signals::exit_code(&launch.stop))
}

/// The server has its own thread, so that no request can slow the drill.
fn start_http_server(address: std::net::SocketAddr, view: RunView) -> CommandResult<()> {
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
