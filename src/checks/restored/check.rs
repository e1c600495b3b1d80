//! The entry, and the result that its differences give.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::compare::Differences;
use super::scope::RecordScope;
use crate::checks::listed::{ListedCheck, Observation};
use crate::checks::listed_result::listed_result;
use crate::cluster::objects::Permission;
use crate::common::text::{join_first, truncate};
use crate::config::{DrillSettings, Field, KeyError};
use crate::journal::{Event, Verdict};

pub const ID: &str = "state-is-restored";

#[derive(Debug, Deserialize, Serialize, JsonSchema)]
#[serde(transparent)]
pub struct Restored(RecordScope);

impl ListedCheck for Restored {
    fn validate(&self, entry: &Field, _: &DrillSettings) -> Result<(), KeyError> {
        match self.0.namespaces.is_empty() {
            true => Err(entry.key("namespaces").refuse("the list is empty", "name a namespace")),
            false => Ok(()),
        }
    }

    fn ids(&self) -> Vec<String> {
        vec![ID.to_owned()]
    }

    fn describe(&self) -> String {
        format!("{ID}: every object in {}, and the cluster's APIs", self.0.namespaces.join(", "))
    }

    fn observation(&self) -> Observation<'_> {
        Observation::Objects(&self.0)
    }

    fn permissions(&self) -> Vec<Permission> {
        Permission::for_the_hash_key().into()
    }
}

impl Differences {
    /// The check's result, and a note for each kind of difference that fails nothing.
    pub fn events(&self, rolled_back: bool) -> Vec<Event> {
        let words = match rolled_back {
            true => ["left behind", "still changed", "gone"],
            false => ["added by the upgrade", "changed by the upgrade", "removed by the upgrade"],
        };
        let lists = words.into_iter().zip([&self.added, &self.changed, &self.removed]);
        let notes = lists.filter(|(_, list)| !list.is_empty()).map(|(words, list)| Event::Noted {
            message: truncate(&format!("{words}: {}", join_first(list, 12, ", "))),
        });
        let (result, message) = match (self.failures.is_empty(), rolled_back) {
            (false, _) => (Verdict::Fail, join_first(&self.failures, 10, "; ")),
            (true, true) => (
                Verdict::Pass,
                format!(
                    "nothing in the namespaces is lost or changed ({} compared in all)",
                    self.compared
                ),
            ),
            (true, false) => {
                (Verdict::Pass, format!("nothing is lost ({} compared)", self.compared))
            }
        };
        notes.chain([Event::Checked(listed_result(ID, result, message))]).collect()
    }

    /// Every difference, one to a line.
    pub fn listing(&self) -> String {
        let lists = [
            ("fails", &self.failures),
            ("added", &self.added),
            ("changed", &self.changed),
            ("removed", &self.removed),
        ];
        let lines =
            lists.into_iter().flat_map(|(word, list)| list.iter().map(move |it| (word, it)));
        lines
            .map(|(word, line)| format!("{word}: {}\n", crate::common::text::sanitize(line)))
            .collect()
    }
}
