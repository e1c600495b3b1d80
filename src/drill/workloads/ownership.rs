//! Whether a workload still holds what we last wrote. Admission may have rewritten that, so the server's
//! record of who set each image decides, and not what we sent.

use super::{Images, images_of};
use crate::{
    config::Workload,
    drill::{objects::Controller, state::Mark, target::FIELD_MANAGER},
};

/// Someone else's change to the images.
pub struct ImageChange {
    pub message: String,
    /// They are ours again by now.
    pub undone: bool,
}

/// `sent` is what our last write asked for, which left `mark`, or else what the round began with.
pub fn image_change(
    controller: &Controller,
    entry: &Workload,
    sent: &Images,
    mark: Option<&Mark>,
) -> Option<ImageChange> {
    let (id, found) = (&entry.id, images_of(controller, entry));
    let untouched = mark
        .and_then(|mark| mark.generation)
        .is_some_and(|based_on| controller.metadata.generation <= based_on.saturating_add(1));
    let changes = sent.iter().filter_map(|(container, image)| {
        let managers = controller.image_managers.get(container).map_or(&[][..], Vec::as_slice);
        let undone = found.get(container) == Some(image);
        let ours = match mark {
            None => undone,
            Some(_) if managers.is_empty() => undone || untouched,
            Some(_) => untouched || managers.iter().any(|it| it == FIELD_MANAGER),
        };
        let who = managers.last().map_or("someone else".to_owned(), |it| format!("field manager {it}"));
        let theirs = found.get(container).map_or("nothing", String::as_str);
        let message = match undone {
            true => format!("{who} changed container {container} of {id}, and changed it back"),
            false => format!(
                "{who} changed container {container} of {id} from {image} to {theirs}; it is left as it is"
            ),
        };
        (!ours).then_some(ImageChange { message, undone })
    });
    changes.min_by_key(|change| change.undone)
}

/// Who is to get each image back at the end: whoever had it before our first write.
pub fn earlier_owners(
    controller: &Controller,
    entry: &Workload,
) -> std::collections::BTreeMap<String, Vec<String>> {
    let mut owners = Mark::on(&controller.metadata).map(|mark| mark.owners).unwrap_or_default();
    for container in entry.images.keys() {
        let managers = controller.image_managers.get(container).cloned().unwrap_or_default();
        let others: Vec<_> = managers.into_iter().filter(|it| it != FIELD_MANAGER).collect();
        if !others.is_empty() {
            owners.insert(container.clone(), others);
        }
    }
    owners
}
