//! The object that is patched, and whose changes its fields hold. A webhook may have rewritten what we
//! sent, so this goes by `managedFields` as well as by the values.

use serde::Deserialize;
use serde_json::{Value, json};

use super::paths::{self, at, fields_pointer, holds};
use crate::objects::{FIELD_MANAGER, Metadata, typed_objects};
use crate::state::{Direction, RequestAnnotation};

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
        // Our record goes there, so a rollback must never remove the mapping as a whole.
        paths::set(&mut json, &["metadata", "annotations"], json!(metadata.annotations));
        Ok(Self { metadata, json })
    }
}

impl PatchedObject {
    /// The field managers that own something at this path.
    pub fn managers(&self, path: &[&str]) -> Vec<&str> {
        let (entries, pointer) =
            (self.json["metadata"]["managedFields"].as_array(), fields_pointer(path));
        let owners =
            entries.into_iter().flatten().filter(|it| it["fieldsV1"].pointer(&pointer).is_some());
        owners.filter_map(|it| it["manager"].as_str()).collect()
    }

    pub fn other_managers(&self, path: &[&str]) -> Vec<String> {
        self.managers(path)
            .into_iter()
            .filter(|it| *it != FIELD_MANAGER)
            .map(str::to_owned)
            .collect()
    }

    fn tracks_owners(&self) -> bool {
        self.json["metadata"]["managedFields"].is_array()
    }

    /// Whether the value at `path` is what the server made of `sent` in `request`.
    pub fn is_ours(&self, path: &[&str], sent: &Value, request: &RequestAnnotation) -> bool {
        if request.left_alone.contains(&fields_pointer(path)) {
            return false;
        }
        let in_generation = path.first() != Some(&"metadata");
        let untouched = request.generation.filter(|_| in_generation);
        holds(at(&self.json, path), sent)
            || untouched
                .is_some_and(|based_on| self.metadata.generation <= based_on.saturating_add(1))
            || match sent {
                // What nobody owns is a default.
                Value::Null => self.tracks_owners() && self.other_managers(path).is_empty(),
                // We keep owning parts of a list in which someone else has changed others.
                Value::Array(_) => self.managers(path) == [FIELD_MANAGER],
                _ => self.managers(path).contains(&FIELD_MANAGER),
            }
    }

    /// The paths of `merge` that someone else has changed since `request`.
    pub fn foreign_paths<'a>(
        &self,
        merge: &'a Value,
        request: &RequestAnnotation,
    ) -> Vec<Vec<&'a str>> {
        let leaves = paths::leaves(merge).into_iter();
        leaves
            .filter(|(path, new)| !self.is_ours(path, sent(request, path, new), request))
            .map(|(path, _)| path)
            .collect()
    }

    /// The patch that restores the paths of `merge` that are still ours, from `earlier`.
    pub fn rollback(&self, merge: &Value, upgrade: &RequestAnnotation) -> Value {
        let (earlier, mut patch) = (upgrade.earlier.clone().unwrap_or_default(), json!({}));
        let (leaves, foreign) = (paths::leaves(merge), self.foreign_paths(merge, upgrade));
        for (path, _) in leaves.iter().filter(|(path, _)| !foreign.contains(path)) {
            let part = paths::restored_part(&earlier, path);
            // A mapping that our patch created stays if others have put something in it.
            let is_shared = match self.tracks_owners() {
                true => !self.other_managers(part).is_empty(),
                false => !holds(at(merge, part), at(&self.json, part)),
            };
            match part.len() < path.len()
                && (is_shared || foreign.iter().any(|it| it.starts_with(part)))
            {
                true => paths::set(&mut patch, path, Value::Null),
                false => paths::set(&mut patch, part, at(&earlier, part).clone()),
            }
        }
        patch
    }
}

/// What `request` asked for at `path`, where the upgrade asks for `new`.
pub fn sent<'a>(request: &'a RequestAnnotation, path: &[&str], new: &'a Value) -> &'a Value {
    match &request.earlier {
        Some(earlier) if request.direction != Direction::Upgrade => at(earlier, path),
        _ => new,
    }
}
