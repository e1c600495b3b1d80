//! Whether a controller manager and a scheduler lead. Where they are no pods, nothing else shows it.

use std::time::Duration;

use jiff::Timestamp;

use super::LEADER_LEASES;
use crate::cluster::objects::LeaseRenewal;
use crate::cluster::snapshot::Snapshot;
use crate::common::time::between;
use crate::health::control_plane::SILENCE;
use crate::journal::HealthProblem;

/// The Leases that had a leader after `since`, and that nobody has taken since they ran out.
pub fn leaderless_leases(snapshot: &Snapshot, since: Timestamp) -> Vec<HealthProblem> {
    let Some(now) = snapshot.server_time else { return Vec::new() };
    let leases =
        LEADER_LEASES.iter().filter_map(|source| snapshot.first_object::<LeaseRenewal>(source));
    let lapsed = leases.filter(|lease| {
        let limit = Duration::from_secs(lease.duration_seconds.into()) + SILENCE;
        lease.renewed.is_some_and(|renewed| renewed > since && between(renewed, now) > limit)
    });
    let problem = |lease: &LeaseRenewal| HealthProblem::System {
        id: format!("Lease {}", lease.metadata.name),
        what: "is no longer renewed, so nothing leads".to_owned(),
    };
    lapsed.map(problem).collect()
}
