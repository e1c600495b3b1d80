//! The arguments that say what a drill does, and the files that they name.

use std::path::{Path, PathBuf};

use clap::{Args, ValueEnum};

use super::cluster_args::ClusterArgs;
use super::command::{CommandError, CommandResult};
use crate::common::input;
use crate::config::LabSettings;
use crate::drill::file::{DrillFileText, FlagOverrides};
use crate::drill::{Drill, Schedule, file as drill_file};
use crate::sim::setup::Scenario;

pub const UPSTREAM_FLAGS: &str = "As in openshift-tests run-upgrade";

const EXAMPLE: &str = include_str!("../../config/rollback-drill.yaml");
const LAB_EXAMPLE: &str = include_str!("../../config/lab.yaml");
/// The first argument of `openshift-tests run-upgrade`. It chooses tests that upheaval does not have.
const UPSTREAM_SUITES: [&str; 3] = ["all", "platform", "none"];

#[derive(Debug, Args)]
pub struct DrillArgs {
    /// The drill file, YAML or JSON; `-` reads standard input
    #[arg(value_name = "DRILL")]
    file: Option<PathBuf>,
    /// Run in a new lab: real masters as processes on this machine. With no DRILL, it runs an example
    #[arg(long, conflicts_with_all = ["simulate", "to_image"])]
    pub lab: bool,
    /// Upgrade to these release images in turn, forced
    #[arg(long, value_name = "A[,B]", help_heading = UPSTREAM_FLAGS)]
    to_image: Option<String>,
    /// abort-at=N|random, disrupt-reboot=graceful|force
    #[arg(long, value_name = "KEY=VALUE[,...]", help_heading = UPSTREAM_FLAGS)]
    options: Vec<String>,
}

fn load_file<T, E: ToString>(
    path: &Path,
    load: impl FnOnce(DrillFileText) -> Result<T, E>,
) -> CommandResult<T> {
    let name = input::display_name(path);
    let folder = path.parent().unwrap_or(path);
    let text = input::read(path).map_err(CommandError::usage)?;
    load(DrillFileText { name: &name, text: &text, folder }).map_err(CommandError::usage)
}

fn is_a_bare_word(path: &Path) -> bool {
    path.to_str().is_some_and(|word| word != "-" && !word.contains(['.', '/']))
}

pub fn load_schedule(path: &Path, drill: &mut Drill) -> CommandResult<Schedule> {
    load_file(path, |text| drill_file::load_schedule(text, drill))
}

/// The drill of `lab start`, and its lab.
pub fn load_lab_file(path: Option<&Path>) -> CommandResult<(Drill, LabSettings)> {
    let drill = match path {
        Some(path) => load_file(path, drill_file::load_for_lab)?,
        None => drill_file::load_for_lab(built_in("lab: {}")).map_err(CommandError::usage)?,
    };
    let settings =
        drill.lab.clone().ok_or_else(|| CommandError::usage("the file describes no lab"))?;
    Ok((drill, settings))
}

fn built_in(text: &str) -> DrillFileText<'_> {
    DrillFileText { name: "the example", text, folder: Path::new("") }
}

impl DrillArgs {
    fn joined_options(&self) -> Option<String> {
        (!self.options.is_empty()).then(|| self.options.join(","))
    }

    fn drill_path(&self) -> Option<&PathBuf> {
        let is_suite = |path: &Path| {
            self.to_image.is_some()
                && UPSTREAM_SUITES.iter().any(|suite| path == Path::new(suite))
                && !path.is_file()
        };
        self.file.as_ref().filter(|path| !is_suite(path))
    }

    pub fn load(
        &self,
        seed: Option<u64>,
        is_simulated: bool,
        cluster: &ClusterArgs,
    ) -> CommandResult<Drill> {
        let mut drill = self.read(seed, is_simulated)?;
        if is_simulated {
            if drill.target.as_ref().is_some_and(|target| target.needs_lab()) {
                return Err(CommandError::usage(
                    "`upgrade.kubernetes` runs only in a lab: leave --simulate out",
                ));
            }
            drill.settings.lab = None;
        }
        if drill.lab.is_some() && (cluster.kubeconfig.is_some() || cluster.context.is_some()) {
            let fix = if self.lab { "--lab" } else { "`lab` from the drill file" };
            return Err(CommandError::usage(format!(
                "this drill runs in a lab of its own: remove --kubeconfig and --context, or remove {fix}"
            )));
        }
        Ok(drill)
    }

    fn read(&self, seed: Option<u64>, is_simulated: bool) -> CommandResult<Drill> {
        let flags = FlagOverrides {
            seed,
            to_image: self.to_image.clone(),
            options: self.joined_options(),
            lab: self.lab,
        };
        match self.drill_path() {
            None if self.lab || is_simulated && self.to_image.is_none() => {
                let example = built_in(if self.lab { LAB_EXAMPLE } else { EXAMPLE });
                drill_file::load(Some(example), &flags).map_err(CommandError::usage)
            }
            None => drill_file::load(None, &flags).map_err(CommandError::usage),
            Some(path) if is_simulated && is_a_bare_word(path) && !path.exists() => {
                let scenarios = Scenario::value_variants().iter().map(Scenario::to_string);
                let scenarios = Vec::from_iter(scenarios).join(", ");
                let name = input::display_name(path);
                Err(CommandError::usage(format!(
                    "{name} is neither a drill file nor a scenario; the scenarios are {scenarios}"
                )))
            }
            Some(path) => load_file(path, |text| drill_file::load(Some(text), &flags)),
        }
    }

    /// A `run` command with only the arguments that decide what the drill does, and on which cluster.
    pub fn run_command_line(
        &self,
        more: impl IntoIterator<Item = (&'static str, String)>,
        cluster: &ClusterArgs,
        simulate: Option<Scenario>,
    ) -> String {
        let flags = [
            ("--to-image", self.to_image.clone()),
            ("--options", self.joined_options()),
            ("--kubeconfig", cluster.kubeconfig.as_ref().map(|path| path.display().to_string())),
            ("--context", cluster.context.clone()),
        ];
        let flags = flags.into_iter().filter_map(|(flag, value)| Some((flag, value?))).chain(more);
        let mut words = vec!["upheaval".to_owned(), "run".to_owned()];
        words.extend(self.drill_path().map(|path| path.display().to_string()));
        words.extend(self.lab.then(|| "--lab".to_owned()));
        words.extend(flags.flat_map(|(flag, value)| [flag.to_owned(), value]));
        // Quoting fails only on a NUL, which no argument can hold.
        let words = shlex::try_join(words.iter().map(String::as_str)).unwrap_or_default();
        let simulate =
            simulate.map(|scenario| format!(" --simulate={scenario}")).unwrap_or_default();
        format!("{words}{simulate}")
    }
}
