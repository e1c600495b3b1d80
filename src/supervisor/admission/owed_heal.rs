//! Tells whoever is refused that a `command` fault may still be in effect, and how to end it.

use crate::common::redact::Redacted;
use crate::config::program_name;
use crate::drill::Drill;
use crate::faults::fault_for_record;
use crate::journal::{FaultRecord, Run};

/// A longer word may be a password, even without a name beside it.
const MAX_PLAIN_WORD: usize = 7;

/// The command, with `…` for each argument that may be secret.
fn redacted_command(template: &[String], node: &str) -> String {
    let mut shown = vec![program_name(template).to_owned()];
    for (before, word) in template.iter().zip(template.iter().skip(1)) {
        let is_simple = word.chars().all(|c| c.is_ascii_alphanumeric() || "-_./{}".contains(c));
        let is_flag = word.starts_with("--") || word.starts_with('-') && word.len() == 2;
        let is_path = word.starts_with('/') || word.starts_with("./");
        let is_short = word.len() <= MAX_PLAIN_WORD && !word.starts_with('-');
        let may_be_a_value = before.starts_with('-');
        let is_public =
            is_flag || is_path || word.contains("{node}") || is_short && !may_be_a_value;
        let filled = word.replace("{node}", node);
        let quoted = shlex::try_quote(&filled).ok().filter(|_| is_simple && is_public);
        shown.push(quoted.map_or_else(|| "…".to_owned(), String::from));
    }
    Redacted::new(shown.join(" ")).into()
}

/// Only the drill file says what to run. The record has just the program's name, and is never run.
fn describe_heal_command(drill: Option<&Drill>, record: &FaultRecord) -> String {
    let node = &record.intent.node;
    let from_file = drill.and_then(|drill| {
        let fault = fault_for_record(&drill.faults, record)?;
        let heal = fault.programs()?.heal;
        let is_same_program = record.intent.heal.as_deref() == Some(program_name(heal));
        let command = is_same_program.then(|| redacted_command(heal, node))?;
        let key = fault.key_path("heal");
        Some(format!("`{command}` (`{key}` in the drill file, unless you have changed that)"))
    });
    let command = from_file.unwrap_or_else(|| {
        let program = record.intent.heal.as_deref().unwrap_or_default();
        format!("{program} with the arguments that `heal` had in that run's drill file")
    });
    format!("{command}, with {node} for {{node}}")
}

/// A sentence for each fault of the run's latest round that nobody has seen healed.
pub fn describe_owed_heals(drill: Option<&Drill>, run: &Run) -> Vec<String> {
    let faults = run.rounds.last().into_iter().flat_map(|round| &round.faults);
    let sentence = |record: &FaultRecord| {
        let resuming = match run.ended {
            None => "Resuming that run heals it. Otherwise, once no process runs it, run",
            Some(_) => "Run",
        };
        format!(
            "`heal` is still owed for fault {} on {} of {}, which cannot expire. {resuming} this \
             yourself against that cluster: {}",
            record.name,
            record.intent.node,
            run.header.server,
            describe_heal_command(drill, record),
        )
    };
    faults.filter(|record| record.owes_a_heal()).map(sentence).collect()
}
