//! Which ClusterOperators belong to the release, and whether they are healthy and idle.

use super::{ClusterOperator, HistoryEntry};
use crate::cluster::snapshot::Snapshot;
use crate::journal::{HealthProblem, Inventory, InventoryEntries, InventoryEntry, ObjectProblem};

/// The inventory's name for this kind of object.
pub const OPERATOR: &str = "operator";
/// The ClusterOperator that `publishOperator` keeps.
pub const OWN_OPERATOR: &str = "upheaval";
pub const OPERATOR_OPERAND: &str = "operator";
const CONTROL_PLANE: [&str; 4] =
    ["etcd", "kube-apiserver", "kube-controller-manager", "kube-scheduler"];

/// Whether a release could do without this operator.
pub fn may_be_dropped(name: &str) -> bool {
    !CONTROL_PLANE.contains(&name) && name != "machine-config"
}

fn version_history(snapshot: &Snapshot) -> &[HistoryEntry] {
    snapshot.cluster_version().map_or(&[], |version| &version.status.history)
}

fn came_with_a_release(operator: &ClusterOperator, snapshot: &Snapshot) -> bool {
    let meta = &operator.metadata;
    let version = operator.operand(OPERATOR_OPERAND);
    let prefixes = ["include.release.openshift.io/", "exclude.release.openshift.io/"];
    let annotated =
        meta.annotations.keys().any(|key| prefixes.iter().any(|prefix| key.starts_with(prefix)));
    let owned = meta.owner_references.iter().any(|owner| owner.kind == "ClusterVersion");
    let released =
        || version_history(snapshot).iter().any(|entry| Some(&*entry.release.version) == version);
    meta.name != OWN_OPERATOR && (annotated || owned || released())
}

/// The release's operators and the leftovers. Without `whole_platform`, only the control plane's.
pub fn inventory_entries(snapshot: &Snapshot, whole_platform: bool) -> InventoryEntries {
    let mut entries = leftover_operators(snapshot);
    for operator in
        snapshot.cluster_operators().filter(|operator| came_with_a_release(operator, snapshot))
    {
        let meta = &operator.metadata;
        entries.entry(meta.name.clone()).or_default().uid.clone_from(&meta.uid);
    }
    entries.retain(|name, _| whole_platform || CONTROL_PLANE.contains(&name.as_str()));
    entries
}

/// The idle operators that the last completed release did not update. The version operator waits
/// for all operators of a release, so these no longer belong to it.
pub fn leftover_operators(snapshot: &Snapshot) -> InventoryEntries {
    let history = version_history(snapshot);
    let Some(completed) = history.iter().position(|entry| entry.is_completed()) else {
        return InventoryEntries::new();
    };
    let leftover = |operator: &ClusterOperator| {
        let name = &operator.metadata.name;
        let version = operator.operand(OPERATOR_OPERAND)?;
        let left = history.iter().take(completed + 1).all(|entry| entry.release.version != version)
            && came_with_a_release(operator, snapshot)
            && may_be_dropped(name)
            && !operator.status.conditions.is_true("Progressing");
        let entry = InventoryEntry { left_over_from: Some(version.to_owned()), ..<_>::default() };
        left.then(|| (name.clone(), entry))
    };
    snapshot.cluster_operators().filter_map(leftover).collect()
}

/// Whether the operator is in the release. A `known` leftover rejoins it when its version changes.
pub fn is_shipped(
    operator: &ClusterOperator,
    snapshot: &Snapshot,
    known: &InventoryEntries,
) -> bool {
    let left = known.get(&operator.metadata.name).and_then(|entry| entry.left_over_from.as_deref());
    left.is_none_or(|version| operator.operand(OPERATOR_OPERAND) != Some(version))
        && came_with_a_release(operator, snapshot)
}

pub fn problems(snapshot: &Snapshot, inventory: &Inventory) -> Vec<HealthProblem> {
    let known = inventory.of_kind(OPERATOR);
    let required = |entry: &InventoryEntry| entry.left_over_from.is_none();
    let lost = known.iter().filter(|(_, had)| required(had)).filter_map(|(name, had)| {
        let now = snapshot.cluster_operator(name);
        ObjectProblem::if_lost(OPERATOR, name, had, now.map(|operator| &operator.metadata))
    });
    let desired = snapshot.cluster_version().map(|version| version.status.desired.version.as_str());
    // An operator that an upgrade added is judged for as long as the cluster is on that release.
    let judged = snapshot.cluster_operators().filter(|operator| {
        known.get(&operator.metadata.name).is_some_and(required)
            || inventory.whole_platform
                && operator.operand(OPERATOR_OPERAND) == desired
                && is_shipped(operator, snapshot, known)
    });
    lost.chain(judged.flat_map(operator_problems)).collect()
}

fn operator_problems(operator: &ClusterOperator) -> impl Iterator<Item = HealthProblem> {
    let name = &operator.metadata.name;
    let conditions = &operator.status.conditions;
    let states = [
        ("Available", "unavailable", !conditions.is_true("Available")),
        ("Degraded", "degraded", conditions.is_true("Degraded")),
        ("Progressing", "progressing", conditions.is_true("Progressing")),
    ];
    states.into_iter().filter(|(.., holds)| *holds).map(move |(kind, state, _)| {
        let condition = conditions.get(kind);
        let why = condition
            .map_or_else(|| "it does not report".to_owned(), |condition| condition.describe());
        HealthProblem::Object(ObjectProblem {
            kind: OPERATOR,
            name: name.clone(),
            message: format!("operator {name} is {state}: {why}"),
            state: Some(state),
            since: condition.and_then(|condition| condition.last_transition_time),
            ..ObjectProblem::default()
        })
    })
}
