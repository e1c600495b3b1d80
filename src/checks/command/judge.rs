//! The result of a round in which no run of the program has failed.

use sha2::{Digest, Sha256};

use super::check::{CommandCheck, RunMoment};
use super::output_difference;
use crate::checks::listed_result;
use crate::cluster::objects::{KEY_SECRET, OWN_NAMESPACE};
use crate::common::redact::keyed_hash;
use crate::common::time::{between, format_duration};
use crate::journal::{CheckResult, Round, Verdict};

pub struct CheckOutput {
    /// It has not been redacted.
    pub stdout: Vec<u8>,
    /// The key of the hash that is stored of it.
    pub key: String,
}

impl CommandCheck {
    /// What was printed `before` is not known after a resume.
    pub fn judge(
        &self,
        round: &Round,
        baseline: &[String],
        before: Option<&[u8]>,
        after: Option<CheckOutput>,
    ) -> CheckResult {
        let longest_gap = round.gaps.iter().map(|gap| between(gap.from, gap.to)).max();
        let missed = longest_gap.filter(|gap| self.runs_at(RunMoment::During) && *gap > self.every);
        let is_same = baseline.first().and_then(|stored| is_same_output(stored, after.as_ref()?));
        let name = &self.name;
        let (result, message) = match (after, missed.map(format_duration)) {
            (Some(after), _) if is_same == Some(false) => {
                let difference = output_difference::describe(before, &after.stdout);
                (Verdict::Fail, format!("{name} {difference}"))
            }
            (_, Some(gap)) => (Verdict::Inconclusive, format!("{name} was not run for {gap}")),
            _ if self.same_output && is_same.is_none() => {
                let lost = format!("Secret {OWN_NAMESPACE}/{KEY_SECRET} was lost");
                (Verdict::Inconclusive, format!("{name} cannot compare its output: {lost}"))
            }
            _ if self.same_output => {
                (Verdict::Pass, "it succeeded, and printed the same as before".to_owned())
            }
            _ => (Verdict::Pass, "it succeeded each time".to_owned()),
        };
        listed_result(name, result, message)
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
