//! What a CI job passes to `openshift-tests run-upgrade`, and the files that it expects back.

use std::fs::{self, File};
use std::path::PathBuf;

use clap::Args;

use super::command::{CommandError, CommandResult};
use super::drill_args::UPSTREAM_FLAGS;
use super::terminal;
use crate::drill::Drill;
use crate::journal::Run;
use crate::journal::storage::DiskFolder;
use crate::report;
use crate::supervisor::output;

#[derive(Debug, Args)]
#[command(next_help_heading = UPSTREAM_FLAGS)]
pub struct CiJobArgs {
    /// Also write JUnit here and, for an OpenShift upgrade, what Sippy and Prow read
    #[arg(long, value_name = "DIR")]
    junit_dir: Option<PathBuf>,
    /// Also append all output to this file
    #[arg(long, short, value_name = "FILE")]
    output_file: Option<PathBuf>,
    /// Ignored, as are the flags that choose or tune that tool's own tests
    #[arg(long, value_name = "NAME", action = clap::ArgAction::Append)]
    provider: Vec<String>,
    #[arg(long, hide = true, aliases = ["from-repository", "cluster-stability", "monitor", "disable-monitor", "retry-strategy"])]
    max_parallel_tests: Vec<String>,
    // Outside such a job, these would be taken for settings of the drill.
    #[arg(long = "file", short = 'f', hide = true, requires = "to_image", aliases = ["run", "count", "timeout", "shard-id", "shard-count", "shard-strategy"])]
    choice_of_tests: Vec<String>,
    #[arg(long, hide = true, alias = "fail-fast", action = clap::ArgAction::Count)]
    include_success: u8,
}

impl CiJobArgs {
    /// Call this before the drill, so that a bad path fails early.
    pub fn open_outputs(&self, is_dry_run: bool) -> CommandResult<()> {
        if let Some(folder) = self.junit_dir.as_ref().filter(|_| !is_dry_run) {
            let unusable = |error| {
                format!("cannot make {}: {error}; give another --junit-dir", folder.display())
            };
            fs::create_dir_all(folder).map_err(unusable).map_err(CommandError::usage)?;
        }
        if let Some(path) = &self.output_file {
            // `-o` chooses a format in the other commands.
            if ["json", "text", "yaml"].iter().any(|format| path.as_os_str() == *format) {
                let fix = "for JSON, see report.json and --log-format";
                return Err(CommandError::usage(format!(
                    "-o names a file here, such as e2e.log: {fix}"
                )));
            }
            let unusable = |error| {
                format!("cannot open {}: {error}; give another --output-file", path.display())
            };
            let file = File::options().create(true).append(true).open(path);
            terminal::copy_output_to(file.map_err(unusable).map_err(CommandError::usage)?);
        }
        Ok(())
    }

    pub fn write_junit_dir(&self, drill: &Drill, run: &Run) {
        let Some(folder) = &self.junit_dir else { return };
        let mut files = vec![("junit_upheaval.xml".to_owned(), report::junit(run))];
        if drill.upgrades_platform() {
            files.extend(report::prow_job_files(run));
        }
        output::write_or_warn(&DiskFolder::new(folder, false), files);
    }
}
