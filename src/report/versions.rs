//! The versions that ran in a round, as the reports show them.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;

use super::wording::labelled_list;
use crate::common::text::and_more;
use crate::journal::{Round, VersionsMoment};

/// How many copies ran each version. `None` if that moment was not recorded.
type Copies = Option<BTreeMap<String, u32>>;

/// An entry of `versions[]` in report.json.
#[derive(Serialize)]
pub struct ComponentVersions<'a> {
    pub name: &'a str,
    before: Copies,
    peak: Copies,
    after: Copies,
    /// False only if it is known to have had one version all along.
    pub changed: bool,
}

/// Those that changed come first.
pub fn of_round(round: &Round) -> Vec<ComponentVersions<'_>> {
    let names = round.versions.values().flat_map(|record| record.running.keys());
    let mut all = Vec::from_iter(BTreeSet::from_iter(names).into_iter().map(|name| {
        let [before, peak, after] =
            [VersionsMoment::Before, VersionsMoment::Peak, VersionsMoment::After].map(|moment| {
                let record = round.versions.get(&moment)?;
                Some(record.running.get(name).cloned().unwrap_or_default())
            });
        let seen = [&before, &peak, &after].into_iter().flatten().flat_map(BTreeMap::keys);
        let changed = BTreeSet::from_iter(seen).len() > 1
            || before.as_ref().is_none_or(BTreeMap::is_empty)
            || after.as_ref().is_some_and(BTreeMap::is_empty);
        ComponentVersions { name, before, peak, after, changed }
    }));
    all.sort_by_key(|component| !component.changed);
    all
}

impl ComponentVersions<'_> {
    /// Before, at the peak and after.
    pub fn cells(&self) -> [String; 3] {
        [&self.before, &self.peak, &self.after].map(|copies| {
            let Some(copies) = copies else { return "not recorded".to_owned() };
            match Vec::from_iter(copies)[..] {
                [] => "none".to_owned(),
                [(version, _)] => version.clone(),
                ref mixed => {
                    let counted =
                        mixed.iter().map(|(version, count)| format!("{count} on {version}"));
                    Vec::from_iter(counted).join(" and ")
                }
            }
        })
    }
}

/// The first `shown` components that changed, and sentences for all the others.
pub fn changed_and_rest(round: &Round, shown: usize) -> (Vec<ComponentVersions<'_>>, Vec<String>) {
    let (mut changed, unchanged): (Vec<_>, Vec<_>) =
        of_round(round).into_iter().partition(|component| component.changed);
    let unchanged = unchanged.iter().map(|component| {
        let [version, ..] = component.cells();
        format!("{} {version}", component.name)
    });
    let label = if round.plan.faults_alone { "running" } else { "not upgraded" };
    let rest =
        and_more(changed.len(), shown).into_iter().chain(labelled_list(label, unchanged, 12));
    let rest = rest.collect();
    changed.truncate(shown);
    (changed, rest)
}

/// A line for each of the first `shown` that changed, and one for those that did not.
pub fn lines(round: &Round, shown: usize) -> Vec<String> {
    let (changed, rest) = changed_and_rest(round, shown);
    let lines = changed.iter().map(|component| {
        let [before, peak, after] = component.cells();
        format!("{}: before {before}; at the peak {peak}; after {after}", component.name)
    });
    lines.chain(rest).collect()
}
