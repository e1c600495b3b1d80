//! Whether a workload still has the images that we last wrote. An admission webhook may have
//! rewritten them, so this goes by `managedFields` and not by comparing with what we sent.

use super::recorded_image_owners;
use super::settings::{Images, WorkloadUpgrade};
use super::state::ImageOwners;
use crate::cluster::objects::{FIELD_MANAGER, WorkloadObject};
use crate::journal::RequestAnnotation;

pub struct ForeignImageChange {
    pub message: String,
    /// Whether the images have since been changed back to ours.
    pub undone: bool,
}

/// `sent` holds the images that `request` asked for, or the original ones if there is no request.
pub fn find_foreign_change(
    controller: &WorkloadObject,
    entry: &WorkloadUpgrade,
    sent: &Images,
    request: Option<&RequestAnnotation>,
) -> Option<ForeignImageChange> {
    let id = &entry.id;
    let found = entry.current_images(controller);
    let untouched = request.is_some_and(|request| request.is_last_change_to(&controller.metadata));
    let changes = sent.iter().filter_map(|(container, image)| {
        let managers = controller.image_managers.get(container).map_or(&[][..], Vec::as_slice);
        let undone = found.get(container) == Some(image);
        let ours = match request {
            None => undone,
            Some(_) if managers.is_empty() => undone || untouched,
            Some(_) => untouched || managers.iter().any(|manager| manager == FIELD_MANAGER),
        };
        let who = managers.last().map_or("someone else".to_owned(), |manager| format!("field manager {manager}"));
        let theirs = found.get(container).map_or("nothing", String::as_str);
        let message = if undone {
            format!("{who} changed container {container} of {id}, and changed it back")
        } else {
            format!("{who} changed container {container} of {id} from {image} to {theirs}; it is left as it is")
        };
        (!ours).then_some(ForeignImageChange { message, undone })
    });
    changes.min_by_key(|change| change.undone)
}

/// The field managers that owned each image before our first write, and get it back at the end.
pub fn original_image_owners(controller: &WorkloadObject, entry: &WorkloadUpgrade) -> ImageOwners {
    let mut owners = recorded_image_owners(&controller.metadata);
    for container in entry.images.keys() {
        let mut others = controller.image_managers.get(container).cloned().unwrap_or_default();
        others.retain(|manager| manager != FIELD_MANAGER);
        if !others.is_empty() {
            owners.insert(container.clone(), others);
        }
    }
    owners
}
