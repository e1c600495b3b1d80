//! What the answer to a dry run says of a patch that the server accepts.

use super::object::PatchedObject;
use super::paths::{at, is_ignored, leaf_values};
use super::settings::ObjectPatch;
use crate::targets::StoredObjectCheck;

impl ObjectPatch {
    /// The server stores nothing of `status` where that is a subresource, and a webhook may undo a change.
    pub(super) fn stored_object_check(&self, before: &PatchedObject) -> StoredObjectCheck {
        let Self { object: name, merge } = self.clone();
        let before = before.json.clone();
        Box::new(move |stored| {
            let leaves = leaf_values(&merge);
            let ignored = leaves.iter().find(|(path, wanted)| {
                is_ignored(path, at(stored, path), at(&before, path), wanted)
            });
            if let Some((path, _)) = ignored {
                let fix = "check its spelling, and the cluster's webhooks";
                return Some(format!(
                    "the API server would not store {} of {name}: {fix}",
                    path.join(".")
                ));
            }
            let changes_nothing =
                leaves.iter().all(|(path, _)| at(stored, path) == at(&before, path));
            changes_nothing
                .then(|| format!("the patch would leave {name} as it is: give other values"))
        })
    }
}
