//! The result that the differences give.

use super::compare::Differences;
use crate::checks::check::listed_result;
use crate::common::text::{join_first, sanitize, truncate};
use crate::journal::{Event, Verdict};

pub const ID: &str = "state-is-restored";

impl Differences {
    /// The check's result, and a note for each kind of difference that fails nothing.
    pub fn events(&self, rolled_back: bool) -> Vec<Event> {
        let words = if rolled_back {
            ["left behind", "still changed", "gone"]
        } else {
            ["added by the upgrade", "changed by the upgrade", "removed by the upgrade"]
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
            lists.into_iter().flat_map(|(word, list)| list.iter().map(move |line| (word, line)));
        lines.map(|(word, line)| format!("{word}: {}\n", sanitize(line))).collect()
    }
}
