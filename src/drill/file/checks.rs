//! Reads the list `checks`, and the keys of the checks that every drill has.

use std::collections::BTreeSet;

use serde_json::Value;

use super::kind_list::{self, KindTaggedList};
use crate::checks::built_in::RESERVED_IDS;
use crate::checks::{CHECKS, CheckKind, ConfiguredCheck};
use crate::config::{DrillSettings, Field, KeyError};
use crate::faults::{FAULTS, FaultLabels};

fn listed_kinds() -> impl Iterator<Item = &'static CheckKind> {
    CHECKS.iter().copied().filter(|kind| kind.is_listed)
}

fn check_kind_list() -> KindTaggedList {
    let kinds =
        listed_kinds().map(|kind| (kind.name, kind_list::entry_schema(kind.name, (kind.schema)())));
    KindTaggedList {
        key: "checks",
        example: "write each like `- kind: consistency`",
        kinds: kinds.collect(),
    }
}

pub fn schema() -> Value {
    check_kind_list().schema("What else must hold for the drill to pass.")
}

pub fn read_checks(
    root: &Field,
    settings: &DrillSettings,
    whole: &Value,
) -> Result<Vec<ConfiguredCheck>, KeyError> {
    // A check's outages are listed under its ID, beside those of the probes.
    let mut taken = BTreeSet::from_iter(settings.probes.iter().map(|probe| probe.name.clone()));
    taken.extend(RESERVED_IDS.iter().map(ToString::to_string));
    let of_faults = FAULTS.iter().map(|kind| FaultLabels::for_name(kind.name));
    taken.extend(of_faults.flat_map(|labels| [labels.proven.id.id(), labels.recovered.id.id()]));
    let mut checks = Vec::new();
    for (index, entry) in check_kind_list().validated_entries(root, whole)? {
        let Some(kind) = listed_kinds().nth(index) else { continue };
        let check = (kind.read)(&entry)?;
        check.validate(&entry, settings)?;
        if let Some(id) = check.ids().into_iter().find(|id| !taken.insert(id.clone())) {
            let cause = format!("another check or a probe is already called `{id}`");
            return Err(entry.key("name").refuse(cause, "give it another `name`, or list it once"));
        }
        checks.push(ConfiguredCheck { kind, check });
    }
    for kind in CHECKS.iter().filter(|kind| !kind.is_listed) {
        checks.push(ConfiguredCheck { kind, check: (kind.read)(root)? });
    }
    Ok(checks)
}
