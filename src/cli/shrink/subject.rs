//! The failure that is shrunk, and the folder in which the search is kept.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Duration;

use clap::ValueEnum;

use super::{RECORD_FILE, RECORD_FORMAT, ShrinkArgs, ShrinkRecord};
use crate::cli::command::{CommandError, CommandResult};
use crate::cli::drill_args::load_schedule;
use crate::cli::run_folders::read_run;
use crate::common::input::display_name;
use crate::common::time::between;
use crate::config::digest;
use crate::drill::file::{is_compared, redact_settings};
use crate::drill::{Drill, Schedule};
use crate::journal::storage::{self, DiskFolder, OutputFolder};
use crate::report::SCHEDULE_FILE;
use crate::report::schedule::first_failed_round;
use crate::sim::setup::Scenario;
use crate::supervisor::output;

pub struct FailureToShrink {
    pub args: ShrinkArgs,
    pub drill: Drill,
    pub schedule: Schedule,
    /// The ID of the check that failed.
    pub check: String,
    pub seed: u64,
    pub scenario: Option<Scenario>,
    /// How long a try is taken to last until one has been timed.
    pub first_estimate: Duration,
    disk: DiskFolder,
}

impl FailureToShrink {
    pub fn read(args: ShrinkArgs) -> CommandResult<Self> {
        let mut drill = args.drill.load(None, args.simulate.is_some(), &args.cluster)?;
        let run = read_run(&args.from)?;
        let from = display_name(&args.from);
        let round = first_failed_round(&run);
        let Some((round, check)) = round.and_then(|round| Some((round, round.deciding_check()?)))
        else {
            let fix = "give --from the output folder of a run in which one did";
            return Err(CommandError::usage(format!(
                "no round in {from} failed, so there is nothing to shrink: {fix}"
            )));
        };
        let scenario_name = run.header.simulated.as_ref();
        let simulated =
            scenario_name.map(|name| Scenario::from_str(name, true).unwrap_or_default());
        if simulated.is_some() && args.simulate.is_none() {
            return Err(CommandError::usage(format!(
                "the run in {from} was simulated: add --simulate"
            )));
        }
        if run.header.had_a_cluster_of_its_own() && args.simulate.is_none() && drill.lab.is_none() {
            return Err(CommandError::usage(format!("the run in {from} was in a lab: add --lab")));
        }
        let scenario = args.simulate.map(|given| given.or(simulated).unwrap_or_default());
        let file = args.from.join(SCHEDULE_FILE);
        if !file.exists() {
            return Err(CommandError::usage(format!(
                "{from} has no {SCHEDULE_FILE}: `upheaval report {from}` writes it"
            )));
        }
        let took = between(round.started, round.ended.unwrap_or(round.started));
        Ok(Self {
            schedule: load_schedule(&file, &mut drill)?,
            drill,
            check: check.kind.id(),
            seed: run.header.seed,
            scenario,
            first_estimate: if scenario.is_some() { Duration::ZERO } else { took },
            disk: DiskFolder::new(&args.out, true),
            args,
        })
    }

    /// The first schedule with only these of its faults.
    pub fn schedule_with_only(&self, faults: &[usize]) -> Schedule {
        let faults =
            faults.iter().filter_map(|index| self.schedule.faults.get(*index).cloned()).collect();
        Schedule { faults, ..self.schedule.clone() }
    }

    /// Whether each try has a new cluster.
    pub fn has_own_cluster(&self) -> bool {
        self.scenario.is_some() || self.drill.lab.is_some()
    }

    pub fn try_folder(&self, number: usize) -> PathBuf {
        self.args.out.join(format!("tries/{number}"))
    }

    /// Identifies the search. `reset` is left out, since it may be added or fixed between two commands.
    fn search_digest(&self, settings: BTreeMap<String, String>) -> String {
        let settings = BTreeMap::from_iter(settings.iter().filter(|(key, _)| is_compared(key)));
        let scenario = self.scenario.map(|scenario| scenario.to_string());
        digest(&serde_json::json!([settings, self.check, self.seed, scenario]).to_string())
    }

    /// The search that the folder holds, or a new one. It changes nothing.
    pub fn load_or_new_record(&self) -> CommandResult<ShrinkRecord> {
        let out = display_name(&self.args.out);
        let refuse = |why: &str| CommandError::usage(format!("{out} {why}: give another --out"));
        if !self.disk.lock().map_err(|error| refuse(&format!("cannot be opened ({error})")))? {
            return Err(refuse("is in use by another process"));
        }
        let replay = self.drill.clone().replaying(self.schedule.clone());
        let subject = self.search_digest(redact_settings(replay.stored_settings()));
        let subject_in_format_2 = self.search_digest(replay.settings_before_format_3());
        let check = self.check.clone();
        let faults = self.schedule.faults.len();
        let unreadable = |error| refuse(&format!("cannot be read ({error})"));
        let Some(stored) = self.disk.read(RECORD_FILE).map_err(unreadable)? else {
            let run_files = [storage::FILE, SCHEDULE_FILE, "tries"];
            if run_files.iter().any(|name| self.args.out.join(name).exists()) {
                return Err(refuse("holds the files of something else"));
            }
            let format = RECORD_FORMAT;
            return Ok(ShrinkRecord { format, check, subject, faults, ..ShrinkRecord::default() });
        };
        match serde_json::from_slice::<ShrinkRecord>(&stored) {
            Ok(record)
                if (record.format, record.faults) == (RECORD_FORMAT, faults)
                    && [&subject, &subject_in_format_2].contains(&&record.subject) =>
            {
                Ok(ShrinkRecord { subject, ..record })
            }
            Ok(_) => {
                Err(refuse("holds a search for another failure, or with another drill or schedule"))
            }
            Err(error) => Err(refuse(&format!("has a damaged {RECORD_FILE} ({error})"))),
        }
    }

    pub fn write(&self, name: &str, text: String) -> CommandResult<()> {
        output::write_files(&self.disk, vec![(name.to_owned(), text)])
            .map_err(CommandError::usage)?;
        let out = display_name(&self.args.out);
        // The folder may have only now been made.
        match self.disk.lock() {
            Ok(false) => Err(CommandError::usage(format!("{out} is in use by another process"))),
            _ => Ok(()),
        }
    }
}
