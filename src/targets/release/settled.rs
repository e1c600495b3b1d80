//! Whether a cluster that has reached its release has settled there.

use crate::cluster::snapshot::Snapshot;
use crate::journal::HealthProblem;
use crate::platforms::openshift::pools::POOL;
use crate::platforms::openshift::{ClusterVersion, MachineConfigPool};
use crate::targets::{NodePoolsStatus, RequestStatus, TargetStatus};

/// Why a ClusterVersion that has completed is still not healthy and idle.
pub fn cluster_version_problem(version: &ClusterVersion) -> Option<String> {
    let conditions = &version.status.conditions;
    let bad = ["Failing", "Degraded", "Progressing"];
    if let Some(condition) = bad.iter().find_map(|kind| conditions.with_status(kind, true)) {
        return Some(format!("the ClusterVersion is {}: {}", condition.kind, condition.describe()));
    }
    let why = conditions
        .get("Available")
        .map_or("it has no such condition".into(), |available| available.describe());
    (!conditions.is_true("Available"))
        .then(|| format!("the ClusterVersion is not Available: {why}"))
}

/// Why a cluster that had reached the leg's target is not there now.
pub fn unsettled_reason(version: &ClusterVersion, status: &TargetStatus) -> Option<String> {
    if let Some(problem) = cluster_version_problem(version) {
        Some(problem)
    } else if !status.pending_components().is_empty() {
        Some(status.describe_pending())
    } else if !matches!(status.request, RequestStatus::Reached(_)) {
        Some("the cluster no longer reports the target as complete".to_owned())
    } else {
        let reports = status.components.iter().any(|component| component.counted);
        (!reports).then(|| "no operator of the release reports".to_owned())
    }
}

pub fn pools_status(snapshot: &Snapshot, problems: &[HealthProblem]) -> Option<NodePoolsStatus> {
    let pool_problems = problems.iter().filter(|problem| problem.name_if_kind(POOL).is_some());
    let unfinished: Vec<_> = pool_problems.map(HealthProblem::to_string).collect();
    let pools = || snapshot.machine_config_pools();
    if !unfinished.is_empty() {
        let nodes_left = pools().map(MachineConfigPool::nodes_left).fold(0, u32::saturating_add);
        return Some(NodePoolsStatus::Unfinished { why: unfinished.join("; "), nodes_left });
    }
    pools().next()?;
    let updated = pools().filter_map(|pool| pool.status.conditions.with_status("Updated", true));
    Some(NodePoolsStatus::Done(
        updated.filter_map(|condition| condition.last_transition_time).max(),
    ))
}
