//! `report`: the files of a run again, from its journal alone.

use std::path::{Path, PathBuf};

use clap::Args;

use super::command::{CommandError, CommandResult, OutputFormat, print, print_streamed};
use super::verbosity;
use crate::common::input::display_name;
use crate::common::text::sanitize;
use crate::journal::storage::DiskFolder;
use crate::journal::{Run, storage};
use crate::report::{self, BaselineComparison};

#[derive(Debug, Args)]
pub struct ReportArgs {
    /// The output folder of a run, finished or not
    #[arg(value_name = "DIR", required = true)]
    folders: Vec<PathBuf>,
    /// What to print
    #[arg(long, short, value_name = "FORMAT", default_value = "text", ignore_case = true)]
    output: OutputFormat,
    /// Print only this round
    #[arg(long, value_name = "N", conflicts_with = "baseline")]
    round: Option<u64>,
    /// Compare the rounds with those of the run in this folder. Exits 1 on a regression, and 4 with too few rounds to tell
    #[arg(long, value_name = "DIR")]
    baseline: Option<PathBuf>,
}

pub fn report(args: &ReportArgs) -> CommandResult {
    let read = |folder: &PathBuf| Ok((display_name(folder), read_run(folder)?));
    let runs = args.folders.iter().map(read).collect::<Result<Vec<_>, _>>()?;
    // Print first, so that a read-only folder still gets its report.
    let code = print_report(args, &runs)?;
    // These flags write nothing, since the run may still be writing its own files.
    if args.round.is_some() || args.baseline.is_some() {
        return Ok(code);
    }
    for (folder, (_, run)) in args.folders.iter().zip(&runs) {
        write_report_files(folder, run)?;
    }
    Ok(code)
}

/// Streams each file to the disk, since it may be larger than the journal.
fn write_report_files(folder: &Path, run: &Run) -> CommandResult<()> {
    let disk = DiskFolder::new(folder, false);
    let unwritten = |name, error| {
        CommandError::usage(format!("cannot write {name} in {}: {error}", display_name(folder)))
    };
    let mut result = Ok(());
    for (name, write) in report::FILES {
        let written = disk.replace_with(name, |to| write(run, to));
        result = result.and(written.map_err(|error| unwritten(name, error)));
    }
    // Someone may have edited the one that is there.
    if let Some(text) = report::schedule::schedule_of_run(run)
        .filter(|_| !folder.join(report::SCHEDULE_FILE).exists())
    {
        let written = disk.replace_with(report::SCHEDULE_FILE, |to| to.write_all(text.as_bytes()));
        result = result.and(written.map_err(|error| unwritten(report::SCHEDULE_FILE, error)));
    }
    result
}

/// Returns the exit code.
fn print_report(args: &ReportArgs, runs: &[(String, Run)]) -> CommandResult {
    let is_json = args.output == OutputFormat::Json;
    let text = match (runs, &args.folders[..], args.round, &args.baseline) {
        ([(_, run)], _, _, Some(baseline)) => {
            let comparison = BaselineComparison::new(&read_run(baseline)?, run);
            print(if is_json { comparison.json() } else { comparison.text() })?;
            return Ok(comparison.result.exit_code());
        }
        ([(name, run)], _, Some(number), _) => {
            let render_round = if is_json { report::round_json } else { report::round_summary };
            render_round(run, number).ok_or_else(|| no_such_round_error(name, run, number))?
        }
        ([(_, run)], ..) if is_json => {
            return print_streamed(|to| report::write_json(run, to)).map(|_| 0);
        }
        ([(_, run)], [folder], ..) => {
            report::summary(run, verbosity::summary_detail())
                + &report::schedule::replay_and_shrink_hint(run, folder)
        }
        (_, _, None, None) if is_json => report::json_of_runs(runs.iter().map(|(_, run)| run)),
        (_, _, None, None) => report::comparison_table(runs),
        _ => {
            return Err(CommandError::usage(
                "--round and --baseline are for one run: give one folder",
            ));
        }
    };
    print(text).map(|_| 0)
}

fn no_such_round_error(name: &str, run: &Run, number: u64) -> CommandError {
    let kept = run.rounds.iter().map(|round| round.plan.number);
    let numbers = kept.chain(run.pruned_history.iter().map(|round| round.number));
    let fix = match numbers.clone().min().zip(numbers.max()) {
        Some((first, last)) => format!("it has rounds from {first} to {last}"),
        None => "it has none yet".to_owned(),
    };
    CommandError::usage(format!("{name} has nothing of round {number}: {fix}"))
}

pub fn read_run(folder: &Path) -> CommandResult<Run> {
    let advice = "name the output folder of a run";
    let why = match storage::replay_file(&folder.join(storage::FILE)) {
        Ok(None) => format!("is missing or empty: {advice}"),
        Ok(Some(run)) => return Ok(run),
        Err(error @ storage::JournalError::Io(_)) => format!("{error}: {advice}"),
        Err(storage::JournalError::Damaged { line, cause }) => format!(
            "is damaged at line {line} ({cause}): a copy without that line and the rest can be reported"
        ),
        Err(error) => error.to_string(),
    };
    Err(CommandError::usage(sanitize(&format!("{} {why}", folder.join(storage::FILE).display()))))
}
