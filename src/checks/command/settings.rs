//! The check's keys.

use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::config::{
    As, CommandLine, InvalidValue, OwnName, Timeout, choice, choice_schema, minutes, text_value,
};

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Moment {
    Before,
    During,
    After,
}

const MOMENTS: [&str; 3] = ["before", "during", "after"];

text_value!(MomentText: Moment, parse_moment, Clone::clone, choice_schema(&MOMENTS));

fn parse_moment(text: &str) -> Result<Moment, InvalidValue> {
    Ok(match choice(text, &MOMENTS)? {
        "before" => Moment::Before,
        "during" => Moment::During,
        _ => Moment::After,
    })
}

#[derive(Debug, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct CommandCheck {
    /// The check's ID.
    #[serde(with = "As::<OwnName>")]
    pub name: String,
    /// The program and its arguments.
    #[serde(with = "As::<CommandLine>")]
    pub run: Vec<String>,
    /// Any of before, during and after.
    #[serde(default = "before_and_after", with = "As::<Vec<MomentText>>")]
    when: Vec<Moment>,
    /// The pause between runs during the upgrade.
    #[serde(default = "ten_seconds", with = "As::<Timeout>")]
    pub every: Duration,
    /// Its standard output afterwards must equal that before.
    #[serde(default)]
    pub same_output: bool,
    /// A run that takes longer is stopped, and is inconclusive.
    #[serde(default = "minutes::<1>", with = "As::<Timeout>")]
    pub timeout: Duration,
}

fn before_and_after() -> Vec<Moment> {
    vec![Moment::Before, Moment::After]
}

fn ten_seconds() -> Duration {
    Duration::from_secs(10)
}

impl CommandCheck {
    pub fn runs(&self, moment: Moment) -> bool {
        self.when.contains(&moment)
    }

    /// One that runs only afterwards may well ask for what the upgrade brings.
    pub fn runs_in_preflight(&self) -> bool {
        self.runs(Moment::Before) || self.runs(Moment::During)
    }
}
