//! The check's keys, and what the drill has to know of it.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::checks::{Check, CheckKind, Observer};
use crate::config::{
    As, CommandValueType, DrillSettings, Field, InvalidValue, KeyError, OwnName, Timeout,
    choice_schema, minutes, parse_choice, program_name, seconds, text_value,
};

pub static KIND: CheckKind =
    CheckKind { asks_outside_the_cluster: true, ..CheckKind::listed::<CommandCheck>("command") };

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum RunMoment {
    Before,
    During,
    Upgraded,
    After,
}

const MOMENTS: [&str; 4] = ["before", "during", "upgraded", "after"];

text_value!(MomentText: RunMoment, parse_moment, Clone::clone, choice_schema(&MOMENTS));

fn parse_moment(text: &str) -> Result<RunMoment, InvalidValue> {
    Ok(match parse_choice(text, &MOMENTS)? {
        "before" => RunMoment::Before,
        "during" => RunMoment::During,
        "upgraded" => RunMoment::Upgraded,
        _ => RunMoment::After,
    })
}

#[derive(Debug, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct CommandCheck {
    /// The check's ID.
    #[serde(with = "As::<OwnName>")]
    pub name: String,
    /// The program and its arguments.
    #[serde(with = "As::<CommandValueType>")]
    pub run: Vec<String>,
    /// Any of before, during, upgraded and after.
    #[serde(default = "before_and_after", with = "As::<Vec<MomentText>>")]
    when: Vec<RunMoment>,
    /// The pause between runs during the upgrade.
    #[serde(default = "seconds::<10>", with = "As::<Timeout>")]
    pub every: Duration,
    /// Its standard output afterwards must equal that before.
    #[serde(default)]
    pub same_output: bool,
    /// A run that takes longer is stopped, and is inconclusive.
    #[serde(default = "minutes::<1>", with = "As::<Timeout>")]
    pub timeout: Duration,
}

fn before_and_after() -> Vec<RunMoment> {
    vec![RunMoment::Before, RunMoment::After]
}

impl CommandCheck {
    pub fn runs_at(&self, moment: RunMoment) -> bool {
        self.when.contains(&moment)
    }

    /// One that runs only afterwards may well ask for what the upgrade brings.
    pub fn runs_in_preflight(&self) -> bool {
        self.runs_at(RunMoment::Before) || self.runs_at(RunMoment::During)
    }
}

pub struct CommandObserver {
    pub check: Arc<CommandCheck>,
    /// For `sameOutput`. It may hold secrets, so it is in no file.
    pub printed_before: Mutex<Option<Vec<u8>>>,
}

impl Check for CommandCheck {
    fn validate(&self, entry: &Field, settings: &DrillSettings) -> Result<(), KeyError> {
        let refuse = |key, cause, fix| Err(entry.key(key).refuse(cause, fix));
        let runs_around = self.runs_at(RunMoment::Before) && self.runs_at(RunMoment::After);
        let stays_upgraded = settings.rollback_at().is_none() && settings.duration.is_none()
            || settings.hold().is_some()
            || settings.retries_upgrade();
        if self.when.iter().all(|moment| *moment == RunMoment::Before) {
            refuse("when", "it would judge nothing", "add `during` or `after`")
        } else if self.runs_at(RunMoment::Upgraded) && !stays_upgraded {
            let fix = "add `rollback.hold` or `rollback.then`, or remove `upgraded`";
            refuse("when", "the drill never settles on a new version", fix)
        } else if self.same_output && !runs_around {
            let fix = "put `before` and `after` in `when`";
            refuse("sameOutput", "there is nothing to compare", fix)
        } else if entry.get("every").is_some() && !self.runs_at(RunMoment::During) {
            refuse("every", "it does not run during the upgrade", "put `during` in `when`")
        } else {
            Ok(())
        }
    }

    fn ids(&self) -> Vec<String> {
        vec![self.name.clone()]
    }

    fn describe(&self) -> String {
        format!("{}: runs {}", self.name, program_name(&self.run))
    }

    fn new_observer(self: Arc<Self>) -> Arc<dyn Observer> {
        Arc::new(CommandObserver { check: self, printed_before: <_>::default() })
    }

    fn uses_hash_key(&self) -> bool {
        self.same_output
    }

    fn can_fail_mid_upgrade(&self) -> bool {
        self.runs_at(RunMoment::During)
    }

    fn program_in_preflight(&self) -> Option<&[String]> {
        self.runs_in_preflight().then_some(&self.run)
    }
}
