//! Reads the list `checks`.

use std::collections::BTreeSet;

use serde_json::Value;

use super::kind_list::{self, KeyCheck, KindList};
use crate::checks::{ConfiguredCheck, LISTED_CHECKS};
use crate::config::{DrillSettings, Field, KeyError};
use crate::faults;
use crate::journal::CheckId;

fn list() -> KindList {
    let kinds =
        LISTED_CHECKS.iter().map(|it| (it.kind, kind_list::entry_schema(it.kind, (it.schema)())));
    KindList {
        key: "checks",
        example: "write each like `- kind: consistency`",
        kinds: kinds.collect(),
    }
}

pub fn schema() -> Value {
    list().schema("What else must hold for the drill to pass.")
}

pub fn read(
    root: &Field,
    settings: &DrillSettings,
    check_keys: KeyCheck,
) -> Result<Vec<ConfiguredCheck>, KeyError> {
    // A check's outages are listed under its ID, beside those of the probes.
    let mut taken = BTreeSet::from_iter(settings.probes.iter().map(|it| it.name.clone()));
    let of_faults =
        faults::sections().flat_map(|(_, it)| [it.proven_check.0, it.recovered_check.0]);
    taken.extend(of_faults.map(|name| CheckId::Named(name.to_owned()).id()));
    let mut listed = Vec::new();
    for (index, entry) in list().entries(root, check_keys)? {
        let Some(kind) = LISTED_CHECKS.get(index) else { continue };
        let check = (kind.read)(&entry)?;
        check.validate(&entry, settings)?;
        if let Some(id) =
            check.ids().into_iter().find(|id| CheckId::is_built_in(id) || !taken.insert(id.clone()))
        {
            let cause = format!("another check or a probe is already called `{id}`");
            return Err(entry.key("name").refuse(cause, "give it another `name`, or list it once"));
        }
        listed.push(ConfiguredCheck { kind: kind.kind, check });
    }
    Ok(listed)
}
