//! Reads the lists `checks` and `skipChecks`, and the keys of the checks that every drill has.

use std::collections::BTreeSet;
use std::path::Path;

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;

use super::kind_list::{self, KindTaggedList};
use crate::checks::built_in::RESERVED_IDS;
use crate::checks::{CHECKS, CheckKind, ConfiguredCheck};
use crate::config::{As, DrillSettings, Field, KeyError, choice_schema, parse_choice, text_value};
use crate::faults::{FAULTS, FaultLabels};

fn listed_kinds() -> impl Iterator<Item = &'static CheckKind> {
    CHECKS.iter().copied().filter(|kind| kind.is_listed)
}

fn default_kind_names() -> Vec<&'static str> {
    CHECKS.iter().filter(|kind| kind.default.is_some()).map(|kind| kind.name).collect()
}

text_value!(DefaultKindName: &'static str, |text| parse_choice(text, &default_kind_names()), Clone::clone, choice_schema(&default_kind_names()));

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct SkippedChecks {
    /// The kinds of check that every drill has, and that this one does without.
    #[serde(default, with = "As::<Vec<DefaultKindName>>")]
    skip_checks: Vec<&'static str>,
}

/// Each once, in one order.
pub fn read_skipped_kinds(root: &Field) -> Result<Vec<&'static str>, KeyError> {
    let named = root.read::<SkippedChecks>()?.skip_checks;
    Ok(default_kind_names().into_iter().filter(|name| named.contains(name)).collect())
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
    skipped: &[&str],
    folder: &Path,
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
        if skipped.contains(&kind.name) {
            let cause = format!("`skipChecks` names `{}` too", kind.name);
            return Err(entry.key("kind").refuse(cause, "remove it from one of the two"));
        }
        let check = (kind.read)(&entry)?;
        check.validate(&entry, settings)?;
        check.read_files(&entry, folder)?;
        if let Some(id) = check.ids().into_iter().find(|id| !taken.insert(id.clone())) {
            let cause = format!("another check or a probe is already called `{id}`");
            return Err(entry.key("name").refuse(cause, "give it another `name`, or list it once"));
        }
        checks.push(ConfiguredCheck { kind, check, is_default: false });
    }
    let is_named = |kind: &CheckKind| {
        skipped.contains(&kind.name) || checks.iter().any(|listed| listed.kind.name == kind.name)
    };
    let defaults = listed_kinds().filter(|kind| !is_named(kind));
    let defaults = defaults.filter_map(|kind| {
        Some(ConfiguredCheck { kind, check: kind.default?(), is_default: true })
    });
    let defaults = Vec::from_iter(defaults);
    for ConfiguredCheck { kind, check, .. } in &defaults {
        if let Some(id) = check.ids().into_iter().find(|id| taken.contains(id)) {
            let cause =
                format!("a check or a probe is called `{id}`, as a result of `{}` is", kind.name);
            return Err(root.key("checks").refuse(cause, "give it another `name`"));
        }
    }
    checks.extend(defaults);
    // These come first and in one order, whether they are listed or not.
    let names = default_kind_names();
    checks.sort_by_key(|check| {
        names.iter().position(|name| *name == check.kind.name).unwrap_or(names.len())
    });
    for kind in CHECKS.iter().filter(|kind| !kind.is_listed) {
        checks.push(ConfiguredCheck { kind, check: (kind.read)(root)?, is_default: false });
    }
    Ok(checks)
}
