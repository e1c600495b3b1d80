//! What to try after a rehearsal that failed.

use std::path::Path;

use super::folder::DRILL_FILE;
use crate::common::input::display_name;
use crate::journal::{CheckResult, Run, Verdict};
use crate::report::wrap_text;

fn advice_for(failure: &CheckResult, can_emulate: bool) -> Vec<&'static str> {
    let is_of_rollback = failure.message.contains(" the rollback: ");
    let of_check = match failure.kind.id().as_str() {
        "objects-are-writable" => {
            "Remove the field that the server names from these objects, or from their owners, before you upgrade. \
             writable.txt lists them by cause."
        }
        "state-is-restored" => {
            "Back these objects up, and move them to an API version that both releases serve. \
             restored.txt lists the differences."
        }
        "no-needless-restarts" => {
            "Plan for these workloads to restart, or try the newest patch release."
        }
        "pods-are-replaced" => {
            "Look for these workloads in the controller manager's log, in evidence/lab."
        }
        _ => "Read the servers' logs in evidence/lab, and try the newest patch release.",
    };
    let emulate = "Set `emulate: true` in the drill file. The new binaries then keep the old behaviour, by \
         --emulated-version. If that passes, upgrade in the same way, and end the emulation once you will not go back.";
    (is_of_rollback && can_emulate).then_some(emulate).into_iter().chain([of_check]).collect()
}

pub fn describe_next_steps(run: &Run, folder: &Path, can_emulate: bool) -> String {
    let checks = run.rounds.iter().flat_map(|round| &round.checks);
    let mut steps = Vec::new();
    for step in checks
        .filter(|check| check.result == Verdict::Fail)
        .flat_map(|check| advice_for(check, can_emulate))
    {
        if !steps.contains(&step) {
            steps.push(step);
        }
    }
    let title = if steps.is_empty() { "" } else { "\nWhat to try next:\n" };
    let steps = String::from_iter(steps.iter().map(|step| wrap_text("- ", step, 100)));
    let drill = display_name(&folder.join(DRILL_FILE));
    let drill = shlex::try_quote(&drill).unwrap_or_default();
    format!("{title}{steps}\nTo run it again on the same copy: upheaval run {drill}\n")
}
