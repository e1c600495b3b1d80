//! Who else owns what an upgrade will write, for the plan.

use std::collections::{BTreeMap, BTreeSet};

use crate::cluster::objects::{Metadata, is_our_manager};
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

fn has_key(object: &Metadata, key: &str) -> bool {
    object.label(key).or(object.annotation(key)).is_some()
}

fn owners_of(object: &WrittenObject) -> BTreeSet<Owner> {
    let marked = RECONCILERS
        .iter()
        .filter(|(.., keys)| keys.iter().any(|key| has_key(object.metadata, key)));
    let operators = object
        .metadata
        .owner_references
        .iter()
        .map(|owner| format!("the controller of {} {}", owner.kind, owner.name));
    let managers =
        object.managers.iter().filter(|name| !is_our_manager(name)).map(
            |manager| match RECONCILERS
                .iter()
                .find(|(_, managers, _)| managers.contains(&manager.as_str()))
            {
                Some((name, ..)) => Owner::Reconciler((*name).to_owned()),
                None => Owner::FieldManager(manager.clone()),
            },
        );
    marked
        .map(|(name, ..)| (*name).to_owned())
        .chain(operators)
        .map(Owner::Reconciler)
        .chain(managers)
        .collect()
}

const MAX_OWNERS: usize = 6;

/// A line for each owner, those that may fight the drill first.
pub fn lines(objects: &[WrittenObject]) -> Vec<String> {
    let mut owned = BTreeMap::<_, Vec<_>>::new();
    for object in objects {
        owners_of(object)
            .into_iter()
            .for_each(|owner| owned.entry(owner).or_default().push(object.name.clone()));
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
    match owned.is_empty() {
        true if !objects.is_empty() => {
            vec!["no other tool is recorded as managing what will change".to_owned()]
        }
        _ => owned.into_iter().take(MAX_OWNERS).map(line).chain(more).collect(),
    }
}
