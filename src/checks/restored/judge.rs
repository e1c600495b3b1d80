//! What differs between two records, and which of that is a failure.

use std::collections::{BTreeMap, BTreeSet};

use super::record::{ListRecord, ObjectRecord, StateRecord};
use crate::checks::listed_result;
use crate::cluster::objects::RolloutTrigger;
use crate::common::text::{join_first, sanitize, truncate};
use crate::journal::{Event, Verdict};

pub const ID: &str = "state-is-restored";

/// What the server gives a Service anew each time that it is created.
const ALLOCATED: [&str; 3] = ["spec.clusterIP", "spec.ports", "spec.healthCheckNodePort"];

#[derive(Default)]
pub struct Differences {
    pub compared: usize,
    pub failures: Vec<String>,
    /// These three are reported, and fail nothing.
    pub added: Vec<String>,
    pub changed: Vec<String>,
    pub removed: Vec<String>,
}

pub struct RecordComparison<'a> {
    pub before: &'a StateRecord,
    pub after: &'a StateRecord,
    /// Otherwise the upgrade stands, and only a loss fails.
    pub rolled_back: bool,
    /// What the upgrade itself removes, as `KIND/NAME`.
    pub removed_by_upgrade: &'a [String],
}

fn full_name(kind: &str, namespace: &str, name: &str) -> String {
    if namespace.is_empty() {
        format!("{kind}/{name}")
    } else {
        format!("{kind}/{namespace}/{name}")
    }
}

/// Whether the field is one that Reloader or its like keeps in a pod template. A rollback leaves those,
/// and the ConfigMap that they stand for is compared by itself.
fn is_restart_trigger(path: &str, is_added: impl Fn() -> bool) -> bool {
    let Some(field) = path.strip_prefix("spec.template.") else { return false };
    let variable = field.split_once("].env[").and_then(|(_, rest)| rest.split_once(']'));
    let trigger = match variable {
        Some((name, _)) => RolloutTrigger::from_variable(name),
        None => field
            .strip_prefix("metadata.annotations.")
            .and_then(|name| RolloutTrigger::from_metadata(name, "")),
    };
    trigger.is_some() && (is_added() || field.to_ascii_lowercase().contains("stakater"))
}

impl RecordComparison<'_> {
    pub fn differences(&self) -> Differences {
        let Self { before, after, rolled_back, .. } = self;
        let mut found = Differences::default();
        let paths =
            BTreeMap::from_iter(after.paths.iter().map(|(path, number)| (*number, path.as_str())));
        for (group_kind, namespaces) in &before.lists {
            for (namespace, old) in namespaces.iter().filter(|(_, list)| list.error.is_none()) {
                let new = after.list(group_kind, namespace);
                self.compare_list(namespace, old, new, &paths, &mut found);
            }
        }
        for (group_kind, namespaces) in &after.lists {
            for (namespace, new) in namespaces {
                let old = before.list(group_kind, namespace);
                let is_new =
                    |name: &&String| old.is_none_or(|old| !old.objects.contains_key(*name));
                let added = new.objects.keys().filter(is_new);
                found.added.extend(added.map(|name| full_name(&new.kind, namespace, name)));
            }
        }
        for api in before.served.difference(&after.served) {
            if *rolled_back {
                found.failures.push(format!("the API {api} is no longer served"))
            } else {
                found.removed.push(format!("the API {api}"))
            }
        }
        let new_apis = after.served.difference(&before.served);
        found.added.extend(new_apis.map(|api| format!("the API {api}")));
        found
    }

    fn compare_list(
        &self,
        namespace: &str,
        old: &ListRecord,
        new: Option<&ListRecord>,
        paths: &BTreeMap<u32, &str>,
        found: &mut Differences,
    ) {
        let Differences { compared, failures, changed, removed, .. } = found;
        let unreadable = new.and_then(|list| list.error.as_ref());
        if let Some(error) = unreadable.filter(|_| old.objects.is_empty()) {
            let all = full_name(&old.kind, namespace, "*");
            failures.push(format!("{all} can no longer be read: {error}"));
        }
        for (name, was) in &old.objects {
            *compared += 1;
            let id = full_name(&old.kind, namespace, name);
            let Some(is) = new.and_then(|list| list.objects.get(name)) else {
                let is_intended = was.of_platform
                    || self.removed_by_upgrade.contains(&format!("{}/{name}", old.kind));
                let why = if new.is_none() { ", as its kind is no longer served" } else { "" };
                match unreadable {
                    Some(error) => failures.push(format!("{id} can no longer be read: {error}")),
                    _ if namespace.is_empty() || is_intended && !self.rolled_back => {
                        removed.push(id)
                    }
                    None => failures.push(format!("{id} is lost{why}")),
                }
                continue;
            };
            let same_version = new.is_some_and(|list| list.api_version == old.api_version);
            match self.changed_fields(&id, was, is, paths) {
                fields if fields.is_empty() || !same_version => {}
                fields if self.rolled_back && !namespace.is_empty() => {
                    failures.push(format!("{id} differs in {}", join_first(&fields, 4, ", ")));
                }
                fields => changed.push(format!("{id} ({})", join_first(&fields, 2, ", "))),
            }
        }
    }

    fn changed_fields(
        &self,
        id: &str,
        was: &ObjectRecord,
        is: &ObjectRecord,
        paths: &BTreeMap<u32, &str>,
    ) -> Vec<String> {
        let is_autoscaled =
            self.before.autoscaled.contains(id) || self.after.autoscaled.contains(id);
        let is_new_service = was.uid != is.uid && id.starts_with("Service/");
        let [old, new] = [was, is].map(|object| BTreeSet::from_iter(&object.fields));
        let changed = old.symmetric_difference(&new).filter_map(|(number, _)| {
            let is_added = || !was.fields.iter().any(|(had, _)| had == number);
            paths.get(number).copied().filter(|path| !is_restart_trigger(path, is_added))
        });
        let changed = changed.filter(|path| {
            !(is_autoscaled && *path == "spec.replicas"
                || is_new_service && ALLOCATED.iter().any(|allocated| path.starts_with(allocated)))
        });
        BTreeSet::from_iter(changed).into_iter().map(str::to_owned).collect()
    }
}

impl Differences {
    /// The check's result, and a note for each kind of difference that fails nothing.
    pub fn to_journal_events(&self, rolled_back: bool) -> Vec<Event> {
        let words = if rolled_back {
            ["left behind", "still changed", "gone"]
        } else {
            ["added by the upgrade", "changed by the upgrade", "removed by the upgrade"]
        };
        let lists = words.into_iter().zip([&self.added, &self.changed, &self.removed]);
        let notes = lists.filter(|(_, list)| !list.is_empty()).map(|(words, list)| Event::Noted {
            message: truncate(&format!("{words}: {}", join_first(list, 12, ", "))),
        });
        let compared = self.compared;
        let message = if !self.failures.is_empty() {
            join_first(&self.failures, 10, "; ")
        } else if rolled_back {
            format!("nothing in the namespaces is lost or changed ({compared} compared in all)")
        } else {
            format!("nothing is lost ({compared} compared)")
        };
        let result = if self.failures.is_empty() { Verdict::Pass } else { Verdict::Fail };
        notes.chain([Event::Checked(listed_result(ID, result, message))]).collect()
    }

    /// Every difference, one to a line.
    pub fn as_text_lines(&self) -> String {
        let words = ["fails", "added", "changed", "removed"].into_iter();
        let lists = words.zip([&self.failures, &self.added, &self.changed, &self.removed]);
        let lines = lists.flat_map(|(word, list)| list.iter().map(move |line| (word, line)));
        lines.map(|(word, line)| format!("{word}: {}\n", sanitize(line))).collect()
    }
}
