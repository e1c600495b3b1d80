//! Which ClusterOperators belong to the release, and whether they are at rest.

use std::collections::BTreeMap;

use super::problem::{Part, Problem, loss};
use crate::drill::{
    objects::{ClusterOperator, ClusterVersion},
    snapshot::{Snapshot, Source},
    state::Inventory,
};

/// The ClusterOperator that `publishOperator` keeps.
pub const OWN_OPERATOR: &str = "upheaval";
pub const OPERATOR_OPERAND: &str = "operator";
const CONTROL_PLANE: [&str; 4] =
    ["etcd", "kube-apiserver", "kube-controller-manager", "kube-scheduler"];

pub fn is_of_the_control_plane(name: &str) -> bool {
    CONTROL_PLANE.contains(&name)
}

/// Whether a release could do without it.
pub fn may_be_dropped(name: &str) -> bool {
    !is_of_the_control_plane(name) && name != "machine-config"
}

fn came_with_a_release(operator: &ClusterOperator, version: Option<&ClusterVersion>) -> bool {
    let meta = &operator.metadata;
    let annotated = meta.annotations.keys().any(|key| {
        key.starts_with("include.release.openshift.io/")
            || key.starts_with("exclude.release.openshift.io/")
    });
    let owned = || meta.owner_references.iter().any(|owner| owner.kind == "ClusterVersion");
    let mut history = version.into_iter().flat_map(|version| &version.status.history);
    let own_version = operator.operand(OPERATOR_OPERAND);
    meta.name != OWN_OPERATOR
        && (annotated
            || owned()
            || history.any(|entry| Some(entry.release.version.as_str()) == own_version))
}

/// The idle operators that the last completed release did not move, with their versions. The version
/// operator waits for all of its own, so these are no longer among them.
pub fn leftovers(snapshot: &Snapshot) -> BTreeMap<String, String> {
    let history = snapshot.version().map_or(&[][..], |version| &version.status.history);
    let Some(completed) = history.iter().position(|entry| entry.completed()) else {
        return BTreeMap::new();
    };
    let leftover = |operator: &ClusterOperator| {
        let (name, version) = (&operator.metadata.name, operator.operand(OPERATOR_OPERAND)?);
        let left = history.iter().take(completed + 1).all(|it| it.release.version != version)
            && came_with_a_release(operator, snapshot.version())
            && may_be_dropped(name)
            && !operator.status.conditions.is_true("Progressing");
        left.then(|| (name.clone(), version.to_owned()))
    };
    snapshot.operators().filter_map(leftover).collect()
}

/// A leftover counts again once its version changes.
pub fn in_release(
    operator: &ClusterOperator,
    snapshot: &Snapshot,
    leftovers: &BTreeMap<String, String>,
) -> bool {
    let left = leftovers.get(&operator.metadata.name);
    left.is_none_or(|version| operator.operand(OPERATOR_OPERAND) != Some(version))
        && came_with_a_release(operator, snapshot.version())
}

pub fn problems(snapshot: &Snapshot, inventory: &Inventory) -> Vec<Problem> {
    let lost = inventory.operators.iter().filter_map(|(name, uid)| {
        let now = snapshot.get::<ClusterOperator>(&Source::Operators, name);
        loss(Part::Operator(name.clone()), uid, now.map(|it| it.metadata.uid.as_str()))
    });
    let desired = snapshot.version().map(|version| version.status.desired.version.as_str());
    // One that an upgrade added is judged for as long as the cluster is on that release.
    let judged = snapshot.operators().filter(|operator| {
        inventory.operators.contains_key(&operator.metadata.name)
            || inventory.whole_release
                && operator.operand(OPERATOR_OPERAND) == desired
                && in_release(operator, snapshot, &inventory.leftover_operators)
    });
    lost.chain(judged.flat_map(unrest)).collect()
}

fn unrest(operator: &ClusterOperator) -> impl Iterator<Item = Problem> {
    let conditions = &operator.status.conditions;
    let states = [
        ("Available", "unavailable", !conditions.is_true("Available")),
        ("Degraded", "degraded", conditions.is_true("Degraded")),
        ("Progressing", "progressing", conditions.is_true("Progressing")),
    ];
    states.into_iter().filter(|(.., holds)| *holds).map(|(kind, state, _)| {
        let condition = conditions.get(kind);
        Problem::Operator {
            name: operator.metadata.name.clone(),
            state,
            words: condition.map_or_else(|| "it does not report".to_owned(), |it| it.words()),
            since: condition.and_then(|it| it.last_transition_time),
        }
    })
}
