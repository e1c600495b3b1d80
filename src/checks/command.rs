//! `kind: command`: the user's own program, which passes by exiting with 0.

use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use super::listed::{CheckOutput, ListedCheck, Moment, Observation, ProgramCheck};
use super::listed_result::listed_result;
use crate::config::{
    As, CommandLine, DrillSettings, Field, InvalidValue, KeyError, OwnName, Timeout, choice,
    choice_schema, minutes, program_name, text_value,
};
use crate::journal::{CheckResult, Round, Verdict};

use super::output_difference;
use crate::cluster::objects::{KEY_SECRET, OWN_NAMESPACE, Permission};
use crate::common::redact::keyed_hash;
use crate::common::time::{between, format_duration};

const MOMENTS: [&str; 3] = ["before", "during", "after"];

text_value!(MomentText: Moment, moment, Clone::clone, choice_schema(&MOMENTS));

fn moment(text: &str) -> Result<Moment, InvalidValue> {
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
    name: String,
    /// The program and its arguments.
    #[serde(with = "As::<CommandLine>")]
    run: Vec<String>,
    /// Any of before, during and after.
    #[serde(default = "before_and_after", with = "As::<Vec<MomentText>>")]
    when: Vec<Moment>,
    /// The pause between runs during the upgrade.
    #[serde(default = "ten_seconds", with = "As::<Timeout>")]
    every: Duration,
    /// Its standard output afterwards must equal that before.
    #[serde(default)]
    same_output: bool,
    /// A run that takes longer is stopped, and is inconclusive.
    #[serde(default = "minutes::<1>", with = "As::<Timeout>")]
    timeout: Duration,
}

fn before_and_after() -> Vec<Moment> {
    vec![Moment::Before, Moment::After]
}

fn ten_seconds() -> Duration {
    Duration::from_secs(10)
}

impl ListedCheck for CommandCheck {
    fn validate(&self, entry: &Field, _: &DrillSettings) -> Result<(), KeyError> {
        if !self.runs(Moment::During) && !self.runs(Moment::After) {
            Err(entry.key("when").refuse("it would judge nothing", "add `during` or `after`"))
        } else if self.same_output && !(self.runs(Moment::Before) && self.runs(Moment::After)) {
            Err(entry
                .key("sameOutput")
                .refuse("there is nothing to compare", "put `before` and `after` in `when`"))
        } else if entry.get("every").is_some() && !self.runs(Moment::During) {
            Err(entry
                .key("every")
                .refuse("it does not run during the upgrade", "put `during` in `when`"))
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

    fn observation(&self) -> Observation<'_> {
        Observation::Program(self)
    }

    fn permissions(&self) -> Vec<Permission> {
        if self.same_output { Permission::for_the_hash_key().into() } else { Vec::new() }
    }
}

impl ProgramCheck for CommandCheck {
    fn arguments(&self) -> &[String] {
        &self.run
    }

    fn timeout(&self) -> Duration {
        self.timeout
    }

    fn runs(&self, moment: Moment) -> bool {
        self.when.contains(&moment)
    }

    fn interval(&self) -> Option<Duration> {
        self.runs(Moment::During).then_some(self.every)
    }

    fn compares_output(&self) -> bool {
        self.same_output
    }

    fn judge(
        &self,
        round: &Round,
        before: Option<&[u8]>,
        after: Option<CheckOutput>,
    ) -> CheckResult {
        let baseline = round.check_baselines.as_ref().and_then(|it| it.value.get(&self.name));
        let longest_gap = round.gaps.iter().map(|gap| between(gap.from, gap.to)).max();
        let missed = longest_gap.filter(|gap| self.interval().is_some_and(|every| *gap > every));
        let is_same = baseline.and_then(|stored| is_same_output(stored.first()?, after.as_ref()?));
        let (result, message) = match (baseline, after, missed) {
            (_, Some(after), _) if is_same == Some(false) => {
                let difference = output_difference::describe(before, &after.stdout);
                (Verdict::Fail, format!("{} {difference}", self.name))
            }
            (_, _, Some(gap)) => (
                Verdict::Inconclusive,
                format!("{} was not run for {}", self.name, format_duration(gap)),
            ),
            (None, ..) => {
                (Verdict::Inconclusive, format!("{} has no result from before", self.name))
            }
            _ if self.same_output && is_same.is_none() => {
                let lost = format!("Secret {OWN_NAMESPACE}/{KEY_SECRET} was lost");
                (Verdict::Inconclusive, format!("{} cannot compare its output: {lost}", self.name))
            }
            _ if self.same_output => {
                (Verdict::Pass, "it succeeded, and printed the same as before".to_owned())
            }
            _ => (Verdict::Pass, "it succeeded each time".to_owned()),
        };
        listed_result(&self.name, result, message)
    }
}

/// `None` if the hash was made with another key.
fn is_same_output(stored: &str, CheckOutput { stdout, key }: &CheckOutput) -> Option<bool> {
    if stored.contains(':') {
        return keyed_hash::matches(stored, key, stdout);
    }
    // Format 2 stored a plain hash of the output as text.
    Some(stored == format!("{:x}", Sha256::digest(&*String::from_utf8_lossy(stdout))))
}
