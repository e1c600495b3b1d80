//! `report`: the files of a run again, from its journal alone.

use std::path::{Path, PathBuf};

use clap::Args;

use super::command::{
    CommandError, CommandResult, EXIT_INCONCLUSIVE, print, print_streamed, verdict_exit_code,
};
use super::run_folders::{has_journal, output_folders, read_runs};
use super::verbosity;
use crate::common::input::display_name;
use crate::journal::Run;
use crate::journal::storage::DiskFolder;
use crate::report::{self, BaselineComparison, BaselineResult};

#[derive(Debug, Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
enum ReportFormat {
    Text,
    Json,
    /// For a comment on a pull request
    Markdown,
}

#[derive(Debug, Args)]
pub struct ReportArgs {
    /// The output folder of a run, finished or not, or a folder of such folders
    #[arg(value_name = "DIR", required = true)]
    folders: Vec<PathBuf>,
    /// What to print
    #[arg(long, short, value_name = "FORMAT", default_value = "text", ignore_case = true)]
    output: ReportFormat,
    /// Print only this round
    #[arg(long, value_name = "N", conflicts_with_all = ["baseline", "exit_code"])]
    round: Option<u64>,
    /// Compare the rounds with those in this folder. It can be repeated. Exits 1 on a regression, and 4 with too few rounds to tell
    #[arg(long, value_name = "DIR")]
    baseline: Vec<PathBuf>,
    /// Exit 1 if a run failed, or else 4 if one did not pass
    #[arg(long)]
    exit_code: bool,
}

pub fn report(args: &ReportArgs) -> CommandResult {
    let folders = output_folders(&args.folders, &[]);
    let runs = read_runs(&folders)?;
    let mut verdicts = Vec::new();
    // Print first, so that a read-only folder still gets its report.
    if args.baseline.is_empty() {
        print_report(args, &folders, &runs)?;
    } else {
        verdicts.push(print_baseline_comparison(args, &folders, &runs)?.verdict());
    }
    if args.exit_code {
        verdicts.extend(runs.iter().map(|(_, run)| run.verdict_so_far()));
    }
    // The flags write nothing, since a run may still be writing its own files.
    if args.round.is_none() && verdicts.is_empty() {
        let journalled = folders.iter().zip(&runs).filter(|(folder, _)| has_journal(folder));
        for (folder, (_, run)) in journalled {
            write_report_files(folder, run)?;
        }
    }
    Ok(verdicts.into_iter().max().map_or(0, |worst| verdict_exit_code(worst, EXIT_INCONCLUSIVE)))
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

fn no_markdown_error(flag: &str) -> CommandError {
    CommandError::usage(format!("{flag} has no Markdown: leave out -o, or give -o json"))
}

fn print_baseline_comparison(
    args: &ReportArgs,
    folders: &[PathBuf],
    runs: &[(String, Run)],
) -> CommandResult<BaselineResult> {
    // A run that is in its own baseline would excuse its own failure.
    let baselines = read_runs(&output_folders(&args.baseline, folders))?;
    if baselines.is_empty() {
        return Err(CommandError::usage(
            "the baseline has only the runs that are compared with it: name other runs",
        ));
    }
    let comparison = BaselineComparison::new(&baselines, runs);
    print(match args.output {
        ReportFormat::Text => comparison.text(),
        ReportFormat::Json => comparison.json(),
        ReportFormat::Markdown => return Err(no_markdown_error("--baseline")),
    })?;
    Ok(comparison.result)
}

fn print_report(
    args: &ReportArgs,
    folders: &[PathBuf],
    runs: &[(String, Run)],
) -> CommandResult<bool> {
    // What was asked for decides the form, so that a pipeline gets a list however many runs there are.
    let is_one_run = folders == args.folders && args.folders.len() == 1;
    let one = runs.first().zip(folders.first()).filter(|_| is_one_run);
    print(match (one, args.round, args.output) {
        (None, Some(_), _) => {
            return Err(CommandError::usage("--round is for one run: give one folder"));
        }
        (Some(_), Some(_), ReportFormat::Markdown) => return Err(no_markdown_error("--round")),
        (Some(((name, run), _)), Some(number), format) => {
            let render = if format == ReportFormat::Json {
                report::round_json
            } else {
                report::round_summary
            };
            render(run, number).ok_or_else(|| no_such_round_error(name, run, number))?
        }
        (Some(((_, run), _)), None, ReportFormat::Json) => {
            return print_streamed(|to| report::write_json(run, to));
        }
        (Some(((_, run), _)), None, ReportFormat::Markdown) => report::markdown(run),
        (Some(((_, run), folder)), None, ReportFormat::Text) => {
            report::summary(run, verbosity::summary_detail())
                + &report::schedule::replay_and_shrink_hint(run, folder)
        }
        (None, None, ReportFormat::Json) => report::json_of_runs(runs.iter().map(|(_, run)| run)),
        (None, None, ReportFormat::Markdown) => report::markdown_of_runs(runs),
        (None, None, ReportFormat::Text) => report::comparison_table(runs),
    })
}

fn no_such_round_error(name: &str, run: &Run, number: u64) -> CommandError {
    let kept = run.rounds.iter().map(|round| round.plan.number);
    let numbers = kept.chain(run.pruned_history.iter().map(|round| round.number));
    let fix = match numbers.clone().min().zip(numbers.max()) {
        Some((first, last)) => format!("it has rounds from {first} to {last}"),
        None => "it has none yet".to_owned(),
    };
    CommandError::usage(format!("{name} has no record of round {number}: {fix}"))
}
