//! What differs between two records, and which of that is a failure.

use std::collections::{BTreeMap, BTreeSet};

use super::record::{ListRecord, ObjectRecord, StateRecord};
use crate::common::text::join_first;

/// What the server gives a Service anew each time that it is created.
const ALLOCATED: [&str; 3] = ["spec.clusterIP", "spec.ports", "spec.healthCheckNodePort"];

#[derive(Debug, Default, PartialEq)]
pub struct Differences {
    pub compared: usize,
    pub failures: Vec<String>,
    /// These three are reported, and fail nothing.
    pub added: Vec<String>,
    pub changed: Vec<String>,
    pub removed: Vec<String>,
}

pub struct Comparison<'a> {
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

impl Comparison<'_> {
    pub fn differences(&self) -> Differences {
        let Self { before, after, rolled_back, .. } = self;
        let mut found = Differences::default();
        let paths =
            BTreeMap::from_iter(after.paths.iter().map(|(path, number)| (*number, path.as_str())));
        for (group_kind, namespaces) in &before.lists {
            for (namespace, old) in namespaces.iter().filter(|(_, list)| list.error.is_none()) {
                let new = after.lists.get(group_kind).and_then(|lists| lists.get(namespace));
                self.compare_list(namespace, old, new, &paths, &mut found);
            }
        }
        for (group_kind, namespaces) in &after.lists {
            for (namespace, new) in namespaces {
                let old = before.lists.get(group_kind).and_then(|lists| lists.get(namespace));
                let added = new
                    .objects
                    .keys()
                    .filter(|name| old.is_none_or(|old| !old.objects.contains_key(*name)));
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
        found
            .added
            .extend(after.served.difference(&before.served).map(|api| format!("the API {api}")));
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
        let unreadable = new.and_then(|list| list.error.as_ref());
        if let Some(error) = unreadable.filter(|_| old.objects.is_empty()) {
            found.failures.push(format!(
                "{} can no longer be read: {error}",
                full_name(&old.kind, namespace, "*")
            ));
        }
        for (name, was) in &old.objects {
            found.compared += 1;
            let id = full_name(&old.kind, namespace, name);
            let Some(is) = new.and_then(|list| list.objects.get(name)) else {
                let is_intended = was.of_platform
                    || self.removed_by_upgrade.contains(&format!("{}/{name}", old.kind));
                match (unreadable, new) {
                    (Some(error), _) => {
                        found.failures.push(format!("{id} can no longer be read: {error}"))
                    }
                    _ if namespace.is_empty() || is_intended && !self.rolled_back => {
                        found.removed.push(id)
                    }
                    (None, None) => found
                        .failures
                        .push(format!("{id} is lost, as its kind is no longer served")),
                    (None, Some(_)) => found.failures.push(format!("{id} is lost")),
                }
                continue;
            };
            let same_version = new.is_some_and(|list| list.api_version == old.api_version);
            match self.changed_fields(&id, was, is, paths) {
                fields if fields.is_empty() || !same_version => {}
                fields if self.rolled_back && !namespace.is_empty() => {
                    found
                        .failures
                        .push(format!("{id} differs in {}", join_first(&fields, 4, ", ")));
                }
                fields => found.changed.push(format!("{id} ({})", join_first(&fields, 2, ", "))),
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
        let changed =
            old.symmetric_difference(&new).filter_map(|(path, _)| paths.get(path).copied());
        let changed = changed.filter(|path| {
            !(is_autoscaled && *path == "spec.replicas"
                || is_new_service && ALLOCATED.iter().any(|allocated| path.starts_with(allocated)))
        });
        BTreeSet::from_iter(changed).into_iter().map(str::to_owned).collect()
    }
}
