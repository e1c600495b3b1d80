//! The object that is patched, and whose changes its fields hold. A webhook may have rewritten what we
//! sent, so this goes by `managedFields` as well as by the values.

use serde::Deserialize;
use serde_json::{Value, json};

use super::paths::{FieldPath, at, contains_sent, owner_pointer};
use super::state::PatchRollback;
use super::{entries_owning, paths};
use crate::cluster::objects::{Metadata, is_our_manager, typed_objects};
use crate::journal::{Direction, RequestAnnotation};

#[derive(Debug, Clone, Deserialize)]
#[serde(try_from = "Value")]
pub struct PatchedObject {
    pub metadata: Metadata,
    pub json: Value,
}

typed_objects!(PatchedObject);

impl TryFrom<Value> for PatchedObject {
    type Error = serde_json::Error;

    fn try_from(mut json: Value) -> serde_json::Result<Self> {
        let metadata = Metadata::deserialize(&json["metadata"])?;
        // Others write there too, so a rollback must never remove the mapping as a whole.
        paths::set(&mut json, &["metadata", "annotations"], json!(metadata.annotations));
        Ok(Self { metadata, json })
    }
}

impl PatchedObject {
    pub fn managed_fields(&self) -> &[Value] {
        self.json["metadata"]["managedFields"].as_array().map_or(&[], Vec::as_slice)
    }

    /// The field managers that own something at this path.
    fn managers(&self, path: &[&str]) -> impl Iterator<Item = &str> + use<'_> {
        entries_owning(&self.json, path).filter_map(|entry| entry["manager"].as_str())
    }

    pub fn other_managers(&self, path: &[&str]) -> Vec<String> {
        self.managers(path).filter(|name| !is_our_manager(name)).map(str::to_owned).collect()
    }

    fn is_owned_by_others(&self, path: &[&str]) -> bool {
        self.managers(path).any(|name| !is_our_manager(name))
    }

    fn is_owned_by_us(&self, path: &[&str]) -> bool {
        self.managers(path).any(is_our_manager)
    }

    /// A webhook may strip `managedFields`, and an aggregated API need not keep them.
    pub fn has_managed_fields(&self) -> bool {
        !self.managed_fields().is_empty()
    }
}

/// The object, beside what the patch sets and what that replaced.
#[derive(Clone, Copy)]
pub struct PatchComparison<'a> {
    pub object: &'a PatchedObject,
    pub merge: &'a Value,
    pub old: &'a Value,
}

impl<'a> PatchComparison<'a> {
    /// What `request` asked for at `path`.
    fn sent_value(self, request: &RequestAnnotation, path: &[&str]) -> &'a Value {
        at(if request.direction == Direction::Upgrade { self.merge } else { self.old }, path)
    }

    fn stored_value(self, path: &[&str]) -> &'a Value {
        at(&self.object.json, path)
    }

    fn patch_paths(self) -> impl Iterator<Item = FieldPath<'a>> {
        paths::leaf_values(self.merge).into_iter().map(|(path, _)| path)
    }

    fn has_old_value(self, path: &[&str]) -> bool {
        contains_sent(self.stored_value(path), at(self.old, path))
    }

    fn has_new_value(self, path: &[&str]) -> bool {
        contains_sent(self.stored_value(path), at(self.merge, path))
    }

    /// Whether the value at `path` is what the server made of `request`.
    fn is_our_value(self, path: &[&str], request: &RequestAnnotation) -> bool {
        if request.target_state.get::<PatchRollback>().left_alone.contains(&owner_pointer(path)) {
            return false;
        }
        let object = self.object;
        let sent = self.sent_value(request, path);
        let in_generation = path.first() != Some(&"metadata");
        contains_sent(self.stored_value(path), sent)
            || in_generation && request.is_last_change_to(&object.metadata)
            || match sent {
                // What nobody owns is a default.
                Value::Null => object.has_managed_fields() && !object.is_owned_by_others(path),
                // We keep owning parts of a list in which someone else has changed others.
                Value::Array(_) => object.is_owned_by_us(path) && !object.is_owned_by_others(path),
                _ => object.is_owned_by_us(path),
            }
    }

    /// The paths that someone else has changed since `request`.
    pub fn paths_changed_by_others(self, request: &RequestAnnotation) -> Vec<FieldPath<'a>> {
        self.patch_paths().filter(|path| !self.is_our_value(path, request)).collect()
    }

    /// The paths that a stored rollback has not restored, since they are someone else's.
    pub fn paths_not_rolled_back(self) -> Vec<String> {
        let is_theirs = |path: &FieldPath| {
            let removed = self.stored_value(path).is_null() && !self.has_new_value(path);
            self.object.is_owned_by_others(path) || removed
        };
        let skipped = self.patch_paths().filter(|path| !self.has_old_value(path)).filter(is_theirs);
        skipped.map(|path| owner_pointer(&path)).collect()
    }

    /// A path at which the server has kept the replaced value, as it does for a field that it does not know.
    pub fn path_ignored_by_server(self, request: &RequestAnnotation) -> Option<FieldPath<'a>> {
        let replaced = if request.direction == Direction::Upgrade { self.old } else { self.merge };
        self.patch_paths().find(|path| {
            let stored = self.stored_value(path);
            let wanted = self.sent_value(request, path);
            paths::is_ignored(path, stored, at(replaced, path), wanted)
                && self.is_our_value(path, request)
        })
    }

    /// Whether the values alone show that the upgrade was stored.
    pub fn shows_upgrade(self) -> bool {
        let differs = |path: &FieldPath| self.stored_value(path) != at(self.old, path);
        let changed = Vec::from_iter(self.patch_paths().filter(differs));
        let by_us = self.patch_paths().all(|path| self.has_new_value(&path))
            && !changed.iter().any(|path| self.object.is_owned_by_others(path));
        !changed.is_empty() && (by_us || !self.object.has_managed_fields())
    }

    /// Whether the values alone show that `upgrade` was taken back.
    pub fn shows_rollback(self, upgrade: &RequestAnnotation) -> bool {
        let changes = |path: &FieldPath| at(self.merge, path) != at(self.old, path);
        let changed = Vec::from_iter(self.patch_paths().filter(changes));
        changed.iter().any(|path| self.has_old_value(path))
            && !changed.iter().any(|path| self.is_our_value(path, upgrade))
    }

    pub fn lacks_old_values(self) -> bool {
        self.patch_paths().any(|path| {
            let part = paths::prefix_to_restore(self.old, &path);
            let lacks = !at(self.old, part).is_null() && !self.has_old_value(part);
            lacks && (self.has_new_value(&path) || !self.object.is_owned_by_others(&path))
        })
    }

    /// The patch that restores the paths that are still ours.
    pub fn rollback_patch(self, upgrade: &RequestAnnotation) -> Value {
        let foreign = self.paths_changed_by_others(upgrade);
        let mut patch = json!({});
        for path in self.patch_paths().filter(|path| !foreign.contains(path)) {
            let part = paths::prefix_to_restore(self.old, &path);
            let old = at(self.old, part);
            // A mapping that our patch created stays if others have put something in it.
            let is_shared = if self.object.has_managed_fields() {
                self.object.is_owned_by_others(part)
            } else {
                !contains_sent(at(self.merge, part), self.stored_value(part))
            };
            let has_theirs = is_shared || foreign.iter().any(|theirs| theirs.starts_with(part));
            if part.len() < path.len() && has_theirs {
                paths::set(&mut patch, &path, Value::Null);
            } else if !is_shared && at(self.merge, part).is_null() {
                // All that stands where our patch removed a mapping is a default, unless others own it.
                paths::set(&mut patch, part, paths::replacing_patch(self.stored_value(part), old));
            } else {
                paths::set(&mut patch, part, old.clone());
            }
            if let Some(companion) = paths::server_derived_field(part)
                && paths::removes_field(self.old, &companion)
                && !self.object.is_owned_by_others(&companion)
            {
                paths::set(&mut patch, &companion, Value::Null);
            }
        }
        patch
    }
}
