//! Compares each object with its record as it is listed, and keeps only what differs.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use serde_json::Value;

use super::fields::{ObjectManagers, Owner, data_key};
use super::format2::format_2_depth;
use super::lifecycle::DEFINITION;
use super::rbac::describe_changed_rules;
use super::record::{
    FieldOwner, FieldRecord, ObjectRecord, RecordScope, StateRecord, autoscaler_target, keyed_hash,
    object_name, order_hash, scaled_claim_prefixes,
};
use crate::checks::object_label;
use crate::cluster::discovery::ServedKind;
use crate::cluster::objects::{
    CANARY_NAMESPACE, RolloutTrigger, is_gitops_tool, is_our_manager, stable_hash, without_digest,
};
use crate::cluster::scan::ObjectVisitor;

/// In place of the path of a key whose name the record had no room for.
const UNNAMED_KEY: &str = "data.(a key)";

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum ChangeKind {
    Added,
    Removed,
    Changed,
    /// The value is the same, and its author's next apply would conflict. This names both managers.
    NewOwner(String),
}

#[derive(Debug)]
pub struct FieldChange {
    pub path: String,
    pub kind: ChangeKind,
    /// Whether it is the doing of a controller, a webhook or the server. That is only reported.
    pub is_by_others: bool,
}

#[derive(Debug)]
pub struct ObjectChange {
    pub is_made_anew: bool,
    /// Whether it has a key in `data` now.
    pub has_keys: bool,
    pub fields: Vec<FieldChange>,
}

/// What a listing has shown, beside the record.
#[derive(Default)]
pub struct Observed {
    /// By `KIND.GROUP` and `NAMESPACE/NAME`.
    pub changes: BTreeMap<(String, String), ObjectChange>,
    pub added: BTreeSet<String>,
    /// The UIDs of all objects that are not being deleted.
    pub live_uids: BTreeSet<u64>,
    pub autoscaled: BTreeSet<String>,
    /// By the prefix of a StatefulSet's claims: its label, and the first ordinal that it does not have now.
    pub scaled_claims: BTreeMap<String, (String, u64)>,
    /// The names of the CRDs that are as they were.
    pub unchanged_definitions: BTreeSet<String>,
    found: BTreeSet<u64>,
}

impl Observed {
    /// Whether the recorded object with this `NAMESPACE/NAME` is there.
    pub fn has_object(&self, group_kind: &str, key: &str) -> bool {
        self.found.contains(&stable_hash(&format!("{group_kind}/{key}")))
    }
}

pub struct StateComparer<'a> {
    pub scope: RecordScope<'a>,
    pub before: Arc<StateRecord>,
    pub observed: Observed,
    /// The record's names, by their numbers.
    names: BTreeMap<u32, Box<str>>,
}

/// Whether the field is one that Reloader or its like keeps in a pod template. A rollback leaves those,
/// and the ConfigMap that they stand for is compared by itself.
fn is_restart_trigger(change: &FieldChange) -> bool {
    let Some(field) = change.path.strip_prefix("spec.template.") else { return false };
    let variable = field.split_once("].env[").and_then(|(_, rest)| rest.split_once(']'));
    let trigger = match variable {
        Some((name, _)) => RolloutTrigger::from_variable(name),
        None => field
            .strip_prefix("metadata.annotations.")
            .and_then(|name| RolloutTrigger::from_metadata(name, "")),
    };
    trigger.is_some()
        && (change.kind == ChangeKind::Added || field.to_ascii_lowercase().contains("stakater"))
}

/// Whether the server fills in this field anew each time that such an object is created.
fn is_assigned_by_server(group_kind: &str, path: &str) -> bool {
    match group_kind {
        // Ports without names are one field.
        "Service." => {
            path.starts_with("spec.clusterIP") || path == "spec.ports" || path.ends_with("odePort")
        }
        "Job.batch" => path.ends_with("controller-uid"),
        _ => false,
    }
}

fn describe_new_owner(author: &str, owners: &[Owner]) -> Option<String> {
    let mut managers = owners.iter().map(|(manager, _)| manager);
    // The clean-up hands back what we have written.
    let other = managers.find(|manager| {
        !(manager.is_apply && manager.name == author || is_our_manager(manager.name))
    })?;
    let operation = if other.is_apply { "Apply" } else { "Update" };
    (!is_gitops_tool(author))
        .then(|| format!("from {author} (Apply) to {} ({operation})", other.name))
}

impl<'a> StateComparer<'a> {
    pub fn new(scope: RecordScope<'a>, before: Arc<StateRecord>) -> Self {
        let names = before.names.iter().map(|(name, number)| (*number, name.clone())).collect();
        Self { scope, before, observed: Observed::default(), names }
    }

    /// Without the record's key, only the objects' identity can be compared.
    pub fn has_records_key(&self) -> bool {
        keyed_hash(self.scope.key, &Value::Null) == self.before.key_hash
    }

    fn has_same_value(&self, old: FieldRecord, path: &str, value: &Value) -> bool {
        // A webhook may put a digest after the tag of an image that the rollback writes.
        let unpinned = || {
            Some(Value::from(without_digest(value.as_str().filter(|_| path.ends_with(".image"))?)))
        };
        old.has_hash(keyed_hash(self.scope.key, value))
            || unpinned().is_some_and(|image| old.has_hash(keyed_hash(self.scope.key, &image)))
    }

    fn changed_fields(
        &self,
        kind: &ServedKind,
        object: &Value,
        was: &ObjectRecord,
        is_made_anew: bool,
    ) -> Vec<FieldChange> {
        let content = self.scope.content(kind, object);
        let depth = if self.before.is_format_2 { format_2_depth(&content) } else { was.depth };
        let managers = ObjectManagers::of(object);
        let author = self.names.get(&was.author).map_or_else(|| managers.author(), Box::as_ref);
        let mut unseen = BTreeMap::from_iter(was.fields.iter().map(|field| (field.0, *field)));
        let mut changes = Vec::new();
        managers.walk(&content, depth, &mut |path, value, owners| {
            let is_controllers = FieldOwner::of(owners, author) == FieldOwner::Controllers;
            let change = match unseen.remove(&self.before.path_number(path)) {
                None => {
                    // A default has no owner. Nor has a key that was applied as `stringData`.
                    let is_default =
                        owners.is_empty() && !managers.is_empty() && data_key(path).is_none();
                    Some((ChangeKind::Added, is_controllers || is_default))
                }
                Some(old) if !self.has_same_value(old, path, value) => Some((
                    ChangeKind::Changed,
                    is_controllers && old.was_owned_by(FieldOwner::Controllers),
                )),
                Some(old)
                    if old.was_owned_by(FieldOwner::AuthorsApply) && path != "spec.replicas" =>
                {
                    describe_new_owner(author, owners)
                        .map(|owners| (ChangeKind::NewOwner(owners), false))
                }
                Some(_) => None,
            };
            changes.extend(change.map(|(kind, is_by_others)| FieldChange {
                path: path.to_owned(),
                kind,
                is_by_others,
            }));
        });
        changes.extend(unseen.into_iter().map(|(number, old)| {
            let path = self.names.get(&number).map_or(UNNAMED_KEY, |name| name);
            let may_return =
                path.starts_with("metadata.") || is_made_anew && data_key(path).is_none();
            let is_by_others = old.was_owned_by(FieldOwner::Controllers) && may_return;
            FieldChange { path: path.to_owned(), kind: ChangeKind::Removed, is_by_others }
        }));
        if changes.is_empty() && was.order != 0 && was.order != order_hash(&content) {
            let path = "the order of initContainers or env".to_owned();
            changes.push(FieldChange { path, kind: ChangeKind::Changed, is_by_others: false });
        }
        let rules = changes.iter_mut().find(|change| change.path == "rules");
        if let Some((rules, grants)) = rules.zip(was.grants.as_ref()) {
            rules.path = describe_changed_rules(grants, &content);
        }
        without_filled_maps(changes)
    }
}

/// An empty map is a field, and one with content is not. So filling or emptying it shows twice.
fn without_filled_maps(mut changes: Vec<FieldChange>) -> Vec<FieldChange> {
    let paths = BTreeSet::from_iter(changes.iter().map(|change| change.path.clone()));
    changes.retain(|change| {
        let below = format!("{}.", change.path);
        data_key(&change.path).is_some()
            || !paths.range(below.clone()..).next().is_some_and(|path| path.starts_with(&below))
    });
    changes
}

impl ObjectVisitor for StateComparer<'_> {
    fn visit(&mut self, kind: &ServedKind, object: &Value) {
        if object["metadata"]["deletionTimestamp"].is_string() {
            return;
        }
        let group_kind = kind.group_kind();
        let (namespace, name) = object_name(object);
        let key = format!("{namespace}/{name}");
        let uid_key = if self.before.is_format_2 { self.scope.key } else { "" };
        let uid = keyed_hash(uid_key, &object["metadata"]["uid"]);
        self.observed.live_uids.insert(uid);
        self.observed.autoscaled.extend(autoscaler_target(object));
        for prefix in scaled_claim_prefixes(object) {
            let spec = &object["spec"];
            let counts = [&spec["ordinals"]["start"], &spec["replicas"]]
                .map(|count| count.as_u64().unwrap_or(0));
            let label = object_label(&kind.collection.kind, namespace, name);
            self.observed
                .scaled_claims
                .insert(prefix, (label, counts[0].saturating_add(counts[1])));
        }
        let of_kind = self.before.kinds.get(&group_kind);
        let Some((of_kind, was)) =
            of_kind.and_then(|of_kind| Some((of_kind, of_kind.objects.get(&*key)?)))
        else {
            let was_listed = of_kind.map_or(!self.before.is_format_2, |of_kind| {
                of_kind.only_in.as_ref().is_none_or(|namespaces| namespaces.contains(namespace))
            });
            if was_listed && self.scope.lifecycle(kind, object, "").is_some() {
                // Canaries come and go, and are removed at the end.
                if namespace != CANARY_NAMESPACE
                    && object["spec"]["claimRef"]["namespace"] != CANARY_NAMESPACE
                {
                    self.observed.added.insert(object_label(
                        &kind.collection.kind,
                        namespace,
                        name,
                    ));
                }
            }
            return;
        };
        self.observed.found.insert(stable_hash(&format!("{group_kind}/{key}")));
        let is_made_anew = uid != was.uid;
        let generation = object["metadata"]["generation"].as_i64();
        if group_kind == DEFINITION
            && !is_made_anew
            && self.before.definitions.get(name).is_none_or(|had| Some(*had) == generation)
        {
            self.observed.unchanged_definitions.insert(name.to_owned());
        }
        let mut fields = Vec::new();
        if of_kind.api_version == kind.api_version && self.has_records_key() {
            fields = self.changed_fields(kind, object, was, is_made_anew);
        }
        fields.retain(|change| {
            !(is_restart_trigger(change)
                || is_made_anew && is_assigned_by_server(&group_kind, &change.path))
        });
        fields.sort_by(|a, b| a.path.cmp(&b.path));
        if is_made_anew || !fields.is_empty() {
            let has_keys = object["data"].as_object().is_some_and(|keys| !keys.is_empty());
            self.observed
                .changes
                .insert((group_kind, key), ObjectChange { is_made_anew, has_keys, fields });
        }
    }

    fn earlier_version(&self, group_kind: &str) -> Option<&str> {
        Some(&self.before.kinds.get(group_kind)?.api_version)
    }

    fn expects_api(&self, api_version: &str) -> bool {
        self.before.kinds.values().any(|kind| kind.api_version == api_version)
    }

    fn namespaces(&self) -> Vec<String> {
        self.scope.namespaces.names().cloned().collect()
    }
}
