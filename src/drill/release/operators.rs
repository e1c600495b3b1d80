//! The version operator's rule for when an operator is done.

use std::collections::BTreeMap;

use crate::drill::{
    health::operators::{OPERATOR_OPERAND, in_release, leftovers},
    objects::{ClusterOperator, Release},
    snapshot::Snapshot,
    state::{Component, Lag, Progress},
};

type Operands = BTreeMap<String, String>;

/// The operand versions of every operator of the release.
pub fn baseline(snapshot: &Snapshot) -> BTreeMap<String, Operands> {
    let leftovers = leftovers(snapshot);
    let members =
        snapshot.operators().filter(|operator| in_release(operator, snapshot, &leftovers));
    let operands = |operator: &ClusterOperator| {
        let versions =
            operator.status.versions.iter().filter(|operand| !operand.version.is_empty());
        versions.map(|operand| (operand.name.clone(), operand.version.clone())).collect()
    };
    members.map(|operator| (operator.metadata.name.clone(), operands(operator))).collect()
}

fn lag(operator: &ClusterOperator, expected: &[(&str, &str)]) -> Option<Lag> {
    let conditions = &operator.status.conditions;
    let behind = expected.iter().filter(|(name, version)| operator.operand(name) != Some(version));
    let behind: Vec<_> = behind.map(|(name, _)| (*name).to_owned()).collect();
    if operator.status.versions.is_empty() && conditions.get("Available").is_none() {
        Some(Lag::NotReported)
    } else if !behind.is_empty() {
        Some(Lag::Behind(behind))
    } else if !conditions.is_true("Available") {
        Some(Lag::Unavailable)
    } else if conditions.value("Degraded") != Some(false) {
        Some(if conditions.is_true("Degraded") { Lag::Degraded } else { Lag::NotReported })
    } else if expected.is_empty() && conditions.value("Progressing") != Some(false) {
        Some(Lag::Progressing)
    } else {
        None
    }
}

/// Every operator, judged against `target`, or against `original` during a rollback.
pub fn components(
    snapshot: &Snapshot,
    target: &str,
    original: Option<&BTreeMap<String, Operands>>,
    leftovers: &BTreeMap<String, String>,
) -> Vec<Component> {
    let describe = |operator: &ClusterOperator| {
        let counted = in_release(operator, snapshot, leftovers);
        let expected = match original {
            None => Some(vec![(OPERATOR_OPERAND, target)]),
            // An operator that the abandoned release brought is not the original release's to judge.
            Some(original) => original.get(&operator.metadata.name).map(|operands| {
                operands.iter().map(|(name, version)| (name.as_str(), version.as_str())).collect()
            }),
        };
        let lag = expected.filter(|_| counted).and_then(|expected| lag(operator, &expected));
        let conditions = &operator.status.conditions;
        let complaint = conditions
            .when("Available", false)
            .or(conditions.when("Degraded", true))
            .or(conditions.when("Progressing", true));
        let version = operator.operand(OPERATOR_OPERAND);
        Component {
            name: operator.metadata.name.clone(),
            counted,
            version: version.map(str::to_owned),
            updated: counted && version == Some(target),
            updating: conditions.is_true("Progressing") && matches!(lag, Some(Lag::Behind(_))),
            available: conditions.value("Available"),
            degraded: conditions.value("Degraded"),
            progressing: conditions.value("Progressing"),
            message: complaint.map(|condition| condition.words()).unwrap_or_default(),
            since: complaint.and_then(|condition| condition.last_transition_time),
            lag,
        }
    };
    let mut components: Vec<_> = snapshot.operators().map(describe).collect();
    for name in original.into_iter().flat_map(BTreeMap::keys) {
        if !components.iter().any(|component| component.name == *name) {
            components.push(Component {
                name: name.clone(),
                counted: true,
                lag: Some(Lag::NotReported),
                ..<_>::default()
            });
        }
    }
    components
}

/// Every operator, judged against the release that the cluster is on or on its way to.
pub fn current_components(snapshot: &Snapshot) -> Vec<Component> {
    components(
        snapshot,
        snapshot.version().map_or("", |version| &version.status.desired.version),
        None,
        &leftovers(snapshot),
    )
}

/// There is none without operators, before the target's version is known, or between two images of
/// one version.
pub fn progress(components: &[Component], from: &Release, to: &Release) -> Option<Progress> {
    let count = |wanted: fn(&Component) -> bool| {
        u32::try_from(components.iter().filter(|it| wanted(it)).count()).ok()
    };
    let progress = Progress { updated: count(|it| it.updated)?, total: count(|it| it.counted)? };
    (progress.total > 0 && !to.version.is_empty() && to.version != from.version).then_some(progress)
}
