//! Who else owns what an upgrade will write, for the plan.

use std::collections::{BTreeMap, BTreeSet};

use crate::cluster::objects::is_our_manager;
use crate::common::text::{and_more, join_first};
use crate::targets::WrittenObject;

/// Tools that put their own values back: each with its field managers, and its labels or annotations.
const RECONCILERS: [(&str, &[&str], &[&str]); 2] = [
    (
        "Argo CD",
        &["argocd-controller", "argocd-application-controller"],
        &["argocd.argoproj.io/tracking-id", "argocd.argoproj.io/instance"],
    ),
    (
        "Flux",
        &["kustomize-controller", "helm-controller"],
        &["kustomize.toolkit.fluxcd.io/name", "helm.toolkit.fluxcd.io/name"],
    ),
];

#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Owner {
    Reconciler(String),
    FieldManager(String),
}

fn owners_of(object: &WrittenObject) -> BTreeSet<Owner> {
    let metadata = object.metadata;
    let has_key = |key: &&str| metadata.label(key).or(metadata.annotation(key)).is_some();
    let marked = RECONCILERS.iter().filter(|(.., keys)| keys.iter().any(has_key));
    let mut owners: BTreeSet<_> =
        marked.map(|(name, ..)| Owner::Reconciler((*name).to_owned())).collect();
    for owner in &metadata.owner_references {
        let controller = format!("the controller of {} {}", owner.kind, owner.name);
        owners.insert(Owner::Reconciler(controller));
    }
    for manager in object.managers.iter().filter(|name| !is_our_manager(name)) {
        let tool = RECONCILERS.iter().find(|(_, known, _)| known.contains(&manager.as_str()));
        owners.insert(match tool {
            Some((name, ..)) => Owner::Reconciler((*name).to_owned()),
            None => Owner::FieldManager(manager.clone()),
        });
    }
    owners
}

const MAX_OWNERS: usize = 6;

/// A line for each owner, those that may fight the drill first.
pub fn owner_lines(objects: &[WrittenObject]) -> Vec<String> {
    let mut owned = BTreeMap::<_, Vec<_>>::new();
    for object in objects {
        for owner in owners_of(object) {
            owned.entry(owner).or_default().push(object.name.clone());
        }
    }
    if owned.is_empty() && !objects.is_empty() {
        return vec!["no other tool is recorded as managing what will change".to_owned()];
    }
    let more = and_more(owned.len(), MAX_OWNERS);
    let line = |(owner, names): (Owner, Vec<String>)| match (owner, join_first(&names, 3, ", ")) {
        (Owner::Reconciler(who), names) => format!(
            "{who} manages {names}, and may undo the upgrade, which fails the drill: suspend it first"
        ),
        (Owner::FieldManager(who), names) => {
            format!("field manager {who} owns what is changed in {names}")
        }
    };
    owned.into_iter().take(MAX_OWNERS).map(line).chain(more).collect()
}
