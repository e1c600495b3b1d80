//! The object that is patched, and whose changes its fields hold. A webhook may have rewritten what we
//! sent, so this goes by `managedFields` as well as by the values.

use serde::Deserialize;
use serde_json::{Value, json};

use super::paths::{FieldPath, at, fields_pointer, holds};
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

    fn others_own(&self, path: &[&str]) -> bool {
        self.managers(path).any(|name| !is_our_manager(name))
    }

    fn we_own(&self, path: &[&str]) -> bool {
        self.managers(path).any(is_our_manager)
    }

    /// A webhook may strip `managedFields`, and an aggregated API need not keep them.
    pub fn tracks_owners(&self) -> bool {
        !self.managed_fields().is_empty()
    }
}

/// The object, beside what the patch sets and what that replaced.
#[derive(Clone, Copy)]
pub struct PatchState<'a> {
    pub object: &'a PatchedObject,
    pub merge: &'a Value,
    pub old: &'a Value,
}

impl<'a> PatchState<'a> {
    /// What `request` asked for at `path`.
    fn sent_value(self, request: &RequestAnnotation, path: &[&str]) -> &'a Value {
        at(if request.direction == Direction::Upgrade { self.merge } else { self.old }, path)
    }

    fn stored_value(self, path: &[&str]) -> &'a Value {
        at(&self.object.json, path)
    }

    fn paths(self) -> impl Iterator<Item = FieldPath<'a>> {
        paths::leaves(self.merge).into_iter().map(|(path, _)| path)
    }

    fn has_old_value(self, path: &[&str]) -> bool {
        holds(self.stored_value(path), at(self.old, path))
    }

    fn has_new_value(self, path: &[&str]) -> bool {
        holds(self.stored_value(path), at(self.merge, path))
    }

    /// Whether the value at `path` is what the server made of `request`.
    fn is_ours(self, path: &[&str], request: &RequestAnnotation) -> bool {
        if request.target_state.get::<PatchRollback>().left_alone.contains(&fields_pointer(path)) {
            return false;
        }
        let object = self.object;
        let sent = self.sent_value(request, path);
        let in_generation = path.first() != Some(&"metadata");
        holds(self.stored_value(path), sent)
            || in_generation && request.is_last_change_to(&object.metadata)
            || match sent {
                // What nobody owns is a default.
                Value::Null => object.tracks_owners() && !object.others_own(path),
                // We keep owning parts of a list in which someone else has changed others.
                Value::Array(_) => object.we_own(path) && !object.others_own(path),
                _ => object.we_own(path),
            }
    }

    /// The paths that someone else has changed since `request`.
    pub fn foreign_paths(self, request: &RequestAnnotation) -> Vec<FieldPath<'a>> {
        self.paths().filter(|path| !self.is_ours(path, request)).collect()
    }

    /// The paths that a stored rollback has not restored, since they are someone else's.
    pub fn paths_left_alone(self) -> Vec<String> {
        let is_theirs = |path: &FieldPath| {
            let removed = self.stored_value(path).is_null() && !self.has_new_value(path);
            self.object.others_own(path) || removed
        };
        let skipped = self.paths().filter(|path| !self.has_old_value(path)).filter(is_theirs);
        skipped.map(|path| fields_pointer(&path)).collect()
    }

    /// A path at which the server has kept the replaced value, as it does for a field that it does not know.
    pub fn ignored_path(self, request: &RequestAnnotation) -> Option<FieldPath<'a>> {
        let replaced = if request.direction == Direction::Upgrade { self.old } else { self.merge };
        self.paths().find(|path| {
            let stored = self.stored_value(path);
            let wanted = self.sent_value(request, path);
            // A removed field may get a default that happens to be the other value.
            !wanted.is_null()
                && stored == at(replaced, path)
                && !holds(stored, wanted)
                && self.is_ours(path, request)
        })
    }

    /// Whether the values alone show that the upgrade was stored.
    pub fn shows_upgrade(self) -> bool {
        let differs = |path: &FieldPath| self.stored_value(path) != at(self.old, path);
        let changed = Vec::from_iter(self.paths().filter(differs));
        let by_us = self.paths().all(|path| self.has_new_value(&path))
            && !changed.iter().any(|path| self.object.others_own(path));
        !changed.is_empty() && (by_us || !self.object.tracks_owners())
    }

    /// Whether the values alone show that `upgrade` was taken back.
    pub fn shows_rollback(self, upgrade: &RequestAnnotation) -> bool {
        let changes = |path: &FieldPath| at(self.merge, path) != at(self.old, path);
        let changed = Vec::from_iter(self.paths().filter(changes));
        changed.iter().any(|path| self.has_old_value(path))
            && !changed.iter().any(|path| self.is_ours(path, upgrade))
    }

    /// Whether the object lacks an old value because of our patch.
    pub fn lacks_old_values(self) -> bool {
        self.paths().any(|path| {
            let part = paths::restored_part(self.old, &path);
            let lacks = !at(self.old, part).is_null() && !self.has_old_value(part);
            lacks && (self.has_new_value(&path) || !self.object.others_own(&path))
        })
    }

    /// The patch that restores the paths that are still ours.
    pub fn rollback_patch(self, upgrade: &RequestAnnotation) -> Value {
        let foreign = self.foreign_paths(upgrade);
        let mut patch = json!({});
        for path in self.paths().filter(|path| !foreign.contains(path)) {
            let part = paths::restored_part(self.old, &path);
            let old = at(self.old, part);
            // A mapping that our patch created stays if others have put something in it.
            let is_shared = if self.object.tracks_owners() {
                self.object.others_own(part)
            } else {
                !holds(at(self.merge, part), self.stored_value(part))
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
            if let Some(companion) = paths::companion_field(part)
                && paths::removes(self.old, &companion)
                && !self.object.others_own(&companion)
            {
                paths::set(&mut patch, &companion, Value::Null);
            }
        }
        patch
    }
}
