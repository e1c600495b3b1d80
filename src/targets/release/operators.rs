//! Which operators are done, by the cluster version operator's rule, and which an upgrade dropped.

use std::collections::BTreeMap;

use super::state::{Operands, release_plan};
use crate::cluster::snapshot::Snapshot;
use crate::journal::{
    ComponentStatus, HealthProblem, InventoryEntries, PendingReason, Progress, Release, Round,
};
use crate::platforms::openshift::ClusterOperator;
use crate::platforms::openshift::operators::{
    OPERATOR, OPERATOR_OPERAND, is_shipped, leftover_operators, may_be_dropped,
};

pub fn operand_versions(snapshot: &Snapshot) -> BTreeMap<String, Operands> {
    let leftovers = leftover_operators(snapshot);
    let members =
        snapshot.cluster_operators().filter(|operator| is_shipped(operator, snapshot, &leftovers));
    let operands = |operator: &ClusterOperator| {
        let versions =
            operator.status.versions.iter().filter(|operand| !operand.version.is_empty());
        versions.map(|operand| (operand.name.clone(), operand.version.clone())).collect()
    };
    members.map(|operator| (operator.metadata.name.clone(), operands(operator))).collect()
}

fn pending_reason(operator: &ClusterOperator, expected: &[(&str, &str)]) -> Option<PendingReason> {
    let conditions = &operator.status.conditions;
    let behind = expected.iter().filter(|(name, version)| operator.operand(name) != Some(version));
    let behind: Vec<_> = behind.map(|(name, _)| (*name).to_owned()).collect();
    if operator.status.versions.is_empty() && conditions.get("Available").is_none() {
        Some(PendingReason::NotReported)
    } else if !behind.is_empty() {
        Some(PendingReason::Behind(behind))
    } else if !conditions.is_true("Available") {
        Some(PendingReason::Unavailable)
    } else if conditions.is_true("Degraded") {
        Some(PendingReason::Degraded)
    } else if conditions.value("Degraded").is_none() {
        Some(PendingReason::NotReported)
    } else if expected.is_empty() && conditions.value("Progressing") != Some(false) {
        Some(PendingReason::Progressing)
    } else {
        None
    }
}

/// Every operator, judged against `target`, or against `original` during a rollback.
fn judge_operators(
    snapshot: &Snapshot,
    target: &str,
    original: Option<&BTreeMap<String, Operands>>,
    leftovers: &InventoryEntries,
) -> Vec<ComponentStatus> {
    let describe = |operator: &ClusterOperator| {
        let counted = is_shipped(operator, snapshot, leftovers);
        let expected = match original {
            None => Some(vec![(OPERATOR_OPERAND, target)]),
            // A rollback does not wait for an operator that only the abandoned release has.
            Some(original) => original.get(&operator.metadata.name).map(|operands| {
                operands.iter().map(|(name, version)| (name.as_str(), version.as_str())).collect()
            }),
        };
        let pending =
            expected.filter(|_| counted).and_then(|expected| pending_reason(operator, &expected));
        let conditions = &operator.status.conditions;
        let complaint = conditions
            .with_status("Available", false)
            .or(conditions.with_status("Degraded", true))
            .or(conditions.with_status("Progressing", true));
        let version = operator.operand(OPERATOR_OPERAND);
        ComponentStatus {
            name: operator.metadata.name.clone(),
            counted,
            version: version.map(str::to_owned),
            updated: counted && version == Some(target),
            updating: conditions.is_true("Progressing")
                && matches!(pending, Some(PendingReason::Behind(_))),
            available: conditions.value("Available"),
            degraded: conditions.value("Degraded"),
            progressing: conditions.value("Progressing"),
            message: complaint.map(|condition| condition.describe()).unwrap_or_default(),
            since: complaint.and_then(|condition| condition.last_transition_time),
            pending,
        }
    };
    let mut components: Vec<_> = snapshot.cluster_operators().map(describe).collect();
    for name in original.into_iter().flat_map(BTreeMap::keys) {
        if !components.iter().any(|component| component.name == *name) {
            let pending = Some(PendingReason::NotReported);
            components.push(ComponentStatus {
                name: name.clone(),
                counted: true,
                pending,
                ..<_>::default()
            });
        }
    }
    components
}

/// Every operator, judged against the goal of the current leg. `problems` are the round's.
pub fn operators_for_leg(
    snapshot: &Snapshot,
    round: &Round,
    target: &str,
    problems: &[HealthProblem],
) -> Vec<ComponentStatus> {
    let known = round.plan.inventory_of_kind(OPERATOR);
    let original = round.is_going_back().then_some(&release_plan(round).original_operands);
    let mut components = judge_operators(snapshot, target, original, known);
    for component in components.iter_mut().filter(|component| component.counted) {
        // The version operator does not wait for a Progressing operator, but our verdict does.
        let mut problems = problems.iter().filter(|problem| !problem.is_something_gone());
        if problems.any(|problem| problem.name_if_kind(OPERATOR) == Some(&component.name)) {
            component.pending.get_or_insert(PendingReason::Progressing);
        }
    }
    components
}

/// Every operator, judged against the release that the cluster is on or on its way to.
pub fn current_operator_statuses(snapshot: &Snapshot) -> Vec<ComponentStatus> {
    let target = snapshot.cluster_version().map_or("", |version| &version.status.desired.version);
    judge_operators(snapshot, target, None, &leftover_operators(snapshot))
}

/// `None` without operators, before the target's version is known, or between two images of the
/// same version.
pub fn progress(components: &[ComponentStatus], from: &Release, to: &Release) -> Option<Progress> {
    let updated = components.iter().map(|component| u32::from(component.updated)).sum();
    let total = components.iter().map(|component| u32::from(component.counted)).sum();
    let versions_differ = !to.version.is_empty() && to.version != from.version;
    (total > 0 && versions_differ).then_some(Progress { updated, total })
}

/// The operators that have just disappeared during an upgrade, before reaching the new release.
/// A release may drop an operator that the one before it had.
pub fn newly_dropped_operators(snapshot: &Snapshot, round: &Round) -> Vec<String> {
    let is_under_way = round.last_request_leg().is_some_and(|leg| leg.reached().is_none());
    if !is_under_way || round.is_going_back() || snapshot.never_read().is_some() {
        return Vec::new();
    }
    let dropped = round.plan.inventory_of_kind(OPERATOR).iter().filter(|(name, had)| {
        let mut history = round.components.get(*name).into_iter().flatten();
        snapshot.cluster_operator(name).is_none()
            && had.left_over_from.is_none()
            && may_be_dropped(name)
            && !round.dropped_components.contains_key(*name)
            && !history.any(|state| state.value.updated)
    });
    dropped.map(|(name, _)| name.clone()).collect()
}

/// An operator that disappeared after a gap may not have been dropped: it may have reached the new
/// release during the gap, and then been deleted.
pub fn describe_unobserved_drop(snapshot: &Snapshot, round: &Round) -> Option<String> {
    let (name, _) = round.dropped_components.iter().find(|(name, at)| {
        round.gaps.iter().any(|gap| gap.to <= **at) && snapshot.cluster_operator(name).is_none()
    })?;
    Some(format!(
        "operator {name} went while upheaval was not watching, so it is not known whether the upgrade dropped it"
    ))
}
