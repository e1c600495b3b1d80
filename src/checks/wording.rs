//! How the checks name objects, and say what they have not looked at.

use std::collections::BTreeMap;

use crate::cluster::scan::ScanResult;
use crate::common::text::{join_first, truncate};
use crate::journal::Event;

/// An entry of `notChecked`.
pub fn not_checked(id: &str, what: impl AsRef<str>) -> Event {
    Event::NotChecked { what: truncate(&format!("{id}: {}", what.as_ref())) }
}

/// As messages name an object.
pub fn object_label(kind: &str, namespace: &str, name: &str) -> String {
    if namespace.is_empty() {
        format!("{kind}/{name}")
    } else {
        format!("{kind}/{namespace}/{name}")
    }
}

/// What a scan could not read, in a few sentences.
pub fn describe_unread(result: &ScanResult) -> Vec<String> {
    let mut by_place = BTreeMap::<_, Vec<_>>::new();
    for kind in result.kinds.values() {
        if let Some(namespaces) = &kind.only_in {
            by_place.entry(namespaces).or_default().push(&kind.served.collection.resource);
        }
    }
    let denied = by_place.into_iter().map(|(namespaces, resources)| {
        let resources = join_first(resources, 6, ", ");
        if namespaces.is_empty() {
            format!("{resources}, which we may not list")
        } else {
            format!(
                "{resources} outside {}, where we may not list them",
                join_first(namespaces, 6, ", ")
            )
        }
    });
    let kinds = result.kinds.values().filter_map(|kind| {
        Some(format!(
            "{}, which cannot be listed ({})",
            kind.served.collection.resource,
            kind.error.as_ref()?
        ))
    });
    let apis = result.failed_apis.iter();
    let apis =
        apis.map(|(version, why)| format!("the API {version}, which does not answer ({why})"));
    denied.take(4).chain(kinds.take(4)).chain(apis.take(4)).collect()
}
