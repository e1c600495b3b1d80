//! Takes our annotation off an object, and hands back the fields that our writes took over.

use serde::Deserialize;
use serde_json::{Value, json};

use crate::drill::{
    objects::{Meta, container_fields},
    state::Mark,
    target::{FIELD_MANAGER, MARK_ANNOTATION},
};

/// Any object, with the record of who set which of its fields.
#[derive(Deserialize)]
pub struct Managed {
    pub metadata: ManagedMeta,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ManagedMeta {
    #[serde(flatten)]
    pub meta: Meta,
    managed_fields: Option<Vec<Value>>,
}

fn container<'a>(entry: &'a mut Value, name: &str) -> Option<&'a mut Value> {
    let fields = entry.get_mut("fieldsV1")?;
    let path = container_fields(name).into_iter().find(|path| fields.pointer(path).is_some())?;
    fields.pointer_mut(&path).filter(|container| container.is_object())
}

impl Managed {
    /// The merge patch that does it, if there is anything to do. Left to us, an image would make the next
    /// server-side apply by Helm or a GitOps tool conflict.
    pub fn hand_back(self) -> Option<Value> {
        let ManagedMeta { meta, managed_fields } = self.metadata;
        let entries = managed_fields.unwrap_or_default().into_iter();
        let (mut ours, mut others): (Vec<_>, Vec<_>) =
            entries.partition(|entry| entry["manager"] == FIELD_MANAGER);
        let mut metadata = json!({"annotations": {MARK_ANNOTATION: null}});
        if ours.is_empty() {
            return meta.annotation(MARK_ANNOTATION).map(|_| json!({"metadata": metadata}));
        }
        for (name, owners) in Mark::on(&meta).map(|mark| mark.owners).unwrap_or_default() {
            let has_image =
                |entry| container(entry, &name).is_some_and(|it| it.get("f:image").is_some());
            if ours.iter_mut().any(has_image) {
                let earlier =
                    others.iter_mut().filter(|it| owners.iter().any(|name| it["manager"] == *name));
                earlier
                    .filter_map(|it| container(it, &name))
                    .for_each(|it| it["f:image"] = json!({}));
            }
        }
        if others.is_empty() {
            // The server takes an empty list for none given, and this for an empty one.
            others.push(json!({}));
        }
        metadata["managedFields"] = others.into();
        metadata["resourceVersion"] = meta.resource_version.into();
        Some(json!({"metadata": metadata}))
    }
}
