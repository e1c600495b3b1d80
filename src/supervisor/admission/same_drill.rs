//! Whether a stored run is the drill that this process was asked to run.

use std::collections::BTreeSet;

use crate::common::text::join_first;
use crate::drill::file::{is_compared, redact_settings};
use crate::journal::RunHeader;
use crate::supervisor::RunContext;

/// Nothing if it is the same.
pub fn describe_drill_changes(context: &RunContext, stored: &RunHeader) -> Option<String> {
    let mut differences = Vec::new();
    let mut compare = |key: &str, then: Option<String>, now: Option<String>| {
        if then != now {
            let [then, now] = [then, now].map(|value| value.unwrap_or_else(|| "unset".to_owned()));
            differences.push(format!("{key} was {then} and is now {now}"));
        }
    };
    compare("name", Some(stored.name.clone()), Some(context.drill.name.clone()));
    compare("--simulate", stored.simulated.clone(), context.simulated.clone());
    let text = |round: Option<u64>| round.map(|number| number.to_string());
    compare("--round", text(stored.only_round), text(context.only_round));
    if let Some(seed) = context.drill.seed {
        compare("seed", Some(stored.seed.to_string()), Some(seed.to_string()));
    }
    let settings = match stored.format {
        ..3 => context.drill.settings_before_format_3(),
        _ => context.drill.stored_settings(),
    };
    let then = redact_settings(stored.settings.clone());
    let now = redact_settings(settings.clone());
    let keys = BTreeSet::from_iter(then.keys().chain(now.keys()).filter(|key| is_compared(key)));
    for key in &keys {
        compare(key, then.get(*key).cloned(), now.get(*key).cloned());
    }
    // Formats 1 and 2 stored the digests themselves.
    let has_another_digest = |key: &&String| {
        then.get(*key) == now.get(*key)
            && ![then.get(*key), settings.get(*key)].contains(&stored.settings.get(*key))
    };
    let changed = keys.into_iter().filter(has_another_digest);
    differences.extend(changed.map(|key| format!("{key} has changed")));
    (!differences.is_empty()).then(|| join_first(&differences, 12, "; "))
}
