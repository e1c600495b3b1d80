//! Whether a stored run is the drill that this process was asked to run.

use std::collections::BTreeSet;

use super::Launch;
use crate::drill::state::Header;

/// Nothing if it is the same.
pub fn difference(launch: &Launch, stored: &Header) -> Option<String> {
    let mut differences = Vec::new();
    let mut compare = |key: &str, then: Option<String>, now: Option<String>| {
        if then != now {
            let (then, now) = (
                then.unwrap_or_else(|| "unset".to_owned()),
                now.unwrap_or_else(|| "unset".to_owned()),
            );
            differences.push(format!("{key} was {then} and is now {now}"));
        }
    };
    compare("name", Some(stored.name.clone()), Some(launch.drill.name.clone()));
    compare("--simulate", stored.simulated.clone(), launch.simulated.clone());
    compare(
        "--round",
        stored.only_round.map(|it| it.to_string()),
        launch.only_round.map(|it| it.to_string()),
    );
    if let Some(seed) = launch.drill.seed {
        compare("seed", Some(stored.seed.to_string()), Some(seed.to_string()));
    }
    let settings = launch.drill.settings();
    for key in stored.settings.keys().chain(settings.keys()).collect::<BTreeSet<_>>() {
        compare(key, stored.settings.get(key).cloned(), settings.get(key).cloned());
    }
    (!differences.is_empty()).then(|| crate::drill::text::some_of(&differences, 12, "; "))
}
