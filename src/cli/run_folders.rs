//! Reads runs from their output folders.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io::BufReader;
use std::path::{Path, PathBuf};

use super::command::{CommandError, CommandResult};
use crate::common::input::display_name;
use crate::common::text::sanitize;
use crate::journal::{Run, storage};
use crate::report;

pub fn has_journal(folder: &Path) -> bool {
    folder.join(storage::FILE).exists()
}

fn is_output_folder(folder: &Path) -> bool {
    has_journal(folder) || folder.join("report.json").exists()
}

/// A folder of runs stands for all the folders in it. One of those that has no run is an error later,
/// so that a cluster whose drill never began is not overlooked.
fn runs_within(folder: &Path) -> Vec<PathBuf> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    let is_ours = |name: &str| !name.starts_with('.') && name != "lost+found";
    let entries = entries.filter(|entry| is_ours(&entry.file_name().to_string_lossy()));
    // A link that leads nowhere may be a run on a missing mount.
    let paths = entries.map(|entry| entry.path()).filter(|path| path.is_dir() || !path.exists());
    let mut within = Vec::from_iter(paths);
    within.sort();
    if is_output_folder(folder) || !within.iter().any(|path| is_output_folder(path)) {
        // A run has folders of its own, such as `evidence`.
        within.retain(|path| is_output_folder(path));
        within.insert(0, folder.to_owned());
    }
    within
}

/// The output folders that `named` stand for, each once, without those in `except`.
pub fn output_folders(named: &[PathBuf], except: &[PathBuf]) -> Vec<PathBuf> {
    let real_path = |folder: &PathBuf| folder.canonicalize().unwrap_or(folder.clone());
    let mut seen = BTreeSet::from_iter(except.iter().map(real_path));
    let all = named.iter().flat_map(|folder| runs_within(folder));
    all.filter(|folder| seen.insert(real_path(folder))).collect()
}

/// Each with its name. A refusal by the preflight counts as a run.
pub fn read_runs(folders: &[PathBuf]) -> CommandResult<Vec<(String, Run)>> {
    let read = |folder: &PathBuf| {
        let report = File::open(folder.join("report.json")).ok().filter(|_| !has_journal(folder));
        let refusal = report.map(BufReader::new).and_then(report::read_refusal);
        Ok((display_name(folder), refusal.map_or_else(|| read_run(folder), Ok)?))
    };
    folders.iter().map(read).collect()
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
