//! Removes our record, and returns the fields that we wrote to their earlier field managers.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::{Value, json};

use crate::cluster::objects::{Metadata, container_pointers};
use crate::journal::REQUEST_ANNOTATION;
use crate::targets::patch::{is_ours, restore_field_owners};
use crate::targets::workloads::recorded_image_owners;

/// Who owned the fields of the patched object before us. A workload's annotation says that itself.
#[derive(Debug, Clone, Default)]
pub struct EarlierOwners {
    pub object_uid: String,
    /// Entries of `managedFields`.
    pub entries: Vec<Value>,
    /// What format 2 kept: the managers' names, by a pointer into `fieldsV1`.
    pub names: BTreeMap<String, Vec<String>>,
}

/// Any object, with its `managedFields`.
#[derive(Deserialize)]
pub struct ManagedObject {
    pub metadata: ManagedMetadata,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ManagedMetadata {
    #[serde(flatten)]
    pub meta: Metadata,
    managed_fields: Option<Vec<Value>>,
}

fn container_owned<'a>(entry: &'a mut Value, name: &str) -> Option<&'a mut Value> {
    let fields = entry.get_mut("fieldsV1")?;
    let path = container_pointers(name).into_iter().find(|path| fields.pointer(path).is_some())?;
    fields.pointer_mut(&path).filter(|container| container.is_object())
}

/// Gives the earlier owners whatever we own at `pointer` in `fieldsV1`.
fn hand_back_path<'a>(pointer: &str, ours: &[Value], earlier: impl Iterator<Item = &'a mut Value>) {
    let Some(owned) = ours.iter().find_map(|entry| entry["fieldsV1"].pointer(pointer)) else {
        return;
    };
    let keys = pointer.split('/').skip(1).map(|key| key.replace("~1", "/").replace("~0", "~"));
    let fields =
        Vec::from_iter(keys).into_iter().rfold(owned.clone(), |inner, key| json!({key: inner}));
    for entry in earlier.filter(|entry| entry["subresource"].is_null()) {
        json_patch::merge(entry, &json!({"fieldsV1": fields}));
    }
}

impl ManagedObject {
    /// Returns the merge patch, or `None` if there is nothing to undo. If we kept owning an image
    /// field, the next server-side apply by Helm or a GitOps tool would conflict.
    pub fn ownership_restoring_patch(self, earlier: &EarlierOwners) -> Option<Value> {
        let ManagedMetadata { meta, managed_fields } = self.metadata;
        let entries = managed_fields.unwrap_or_default();
        let earlier = Some(earlier).filter(|earlier| earlier.object_uid == meta.uid);
        let EarlierOwners { entries: of_patch, mut names, .. } =
            earlier.cloned().unwrap_or_default();
        names.extend(recorded_image_owners(&meta));
        let mut others = restore_field_owners(&entries, &of_patch);
        let mut ours = Vec::from_iter(entries.into_iter().filter(is_ours));
        let mut metadata = json!({"annotations": {REQUEST_ANNOTATION: null}});
        if ours.is_empty() {
            return meta.annotation(REQUEST_ANNOTATION).map(|_| json!({"metadata": metadata}));
        }
        for (name, owners) in names {
            let was_owner =
                |entry: &&mut Value| owners.iter().any(|name| entry["manager"] == *name);
            let earlier = others.iter_mut().filter(was_owner);
            if name.starts_with('/') {
                hand_back_path(&name, &ours, earlier);
                continue;
            }
            let mut our_fields = ours.iter_mut().filter_map(|entry| container_owned(entry, &name));
            if our_fields.any(|fields| fields.get("f:image").is_some()) {
                let containers = earlier.filter_map(|entry| container_owned(entry, &name));
                containers.for_each(|fields| fields["f:image"] = json!({}));
            }
        }
        if others.is_empty() {
            // The server ignores an empty list. A list of one empty entry clears `managedFields`.
            others.push(json!({}));
        }
        metadata["managedFields"] = others.into();
        metadata["resourceVersion"] = meta.resource_version.into();
        Some(json!({"metadata": metadata}))
    }
}
