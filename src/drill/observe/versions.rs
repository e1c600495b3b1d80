//! Reads the versions that run from the snapshot. They are only reported, and decide nothing.

use std::cmp::Ordering;
use std::collections::BTreeSet;

use crate::cluster::objects::{SystemPod, without_digest};
use crate::cluster::snapshot::{Snapshot, SourcePurpose};
use crate::common::text::truncate_to;
use crate::health::kube_system::SYSTEM_PODS;
use crate::health::topology::Topology;
use crate::journal::{
    Event, Phase, PlannedLeg, Progress, Round, RunningVersions, VersionsMoment, latest,
};
use crate::platforms::openshift::operators::OPERATOR_OPERAND;

/// These keep the journal small, however many images a cluster has.
const MAX_NAMES: usize = 50;
const MAX_VERSIONS_OF_A_NAME: usize = 6;

/// Without the registry, so that a move to a mirror is no new component.
fn image_name_and_version(image: &str) -> (&str, String) {
    let image = without_digest(image);
    let path = match image.split_once('/') {
        Some((host, path)) if host.contains(['.', ':']) || host == "localhost" => path,
        _ => image,
    };
    let path = path.strip_prefix("library/").unwrap_or(path);
    match (path.split_once('@'), path.split_once(':')) {
        (Some((name, digest)), _) => (name, truncate_to(digest, 20)),
        (None, Some((name, tag))) => (name, tag.to_owned()),
        (None, None) => (path, "latest".to_owned()),
    }
}

fn running_versions(snapshot: &Snapshot) -> RunningVersions {
    let mut running = RunningVersions::new();
    let mut add = |(name, version): (&str, String), copies: u32| {
        let name = truncate_to(name, 100);
        if version.is_empty() || running.len() >= MAX_NAMES && !running.contains_key(&name) {
            return;
        }
        let versions = running.entry(name).or_default();
        let version = truncate_to(&version, 100);
        if versions.len() < MAX_VERSIONS_OF_A_NAME || versions.contains_key(&version) {
            let count = versions.entry(version).or_default();
            *count = count.saturating_add(copies);
        }
    };
    for node in Topology::from_snapshot(snapshot).nodes {
        add(("masters' kubelet", node.status.node_info.kubelet_version.clone()), 1);
    }
    for operator in snapshot.cluster_operators() {
        let version = operator.operand(OPERATOR_OPERAND).unwrap_or_default();
        add(("cluster operators", version.to_owned()), 1);
    }
    let system = snapshot.all::<SystemPod>(&SYSTEM_PODS).filter(|pod| pod.component.is_some());
    for image in system.filter_map(|pod| pod.static_image.as_ref()) {
        add(image_name_and_version(image), 1);
    }
    for source in snapshot.sources() {
        let SourcePurpose::WorkloadPods(id) = &source.purpose else { continue };
        for group in snapshot.pods_by_summary(id) {
            let summary = &group.pod.summary;
            let images = summary.images.values().filter(|_| summary.runs && !summary.terminating);
            // Several containers of a pod may share an image.
            for image in BTreeSet::from_iter(images) {
                add(image_name_and_version(image), group.count());
            }
        }
    }
    running
}

pub fn versions_event(moment: VersionsMoment, snapshot: &Snapshot) -> Event {
    Event::Versions { moment, running: running_versions(snapshot) }
}

/// The moment that the round is at, if it is one to record. `step` is progress that is about to be
/// journalled.
pub(super) fn due_versions_moment(round: &Round, step: Option<Progress>) -> Option<VersionsMoment> {
    if !round.versions.contains_key(&VersionsMoment::Before) {
        let is_untouched = round.phase() == Phase::Requesting && round.legs.len() <= 1;
        return (is_untouched || round.plan.faults_alone).then_some(VersionsMoment::Before);
    }
    let has_retried = round.legs.iter().any(|leg| leg.role() == PlannedLeg::Retry);
    if round.plan.faults_alone || round.legs.is_empty() || has_retried {
        return None;
    }
    // New pods may run and never count as progress, so each phase and the rollback's request look again.
    let is_stale = round.versions.get(&VersionsMoment::Peak).is_none_or(|peak| {
        !peak.is_after_rollback_request
            && (peak.phases != round.phases.len() || round.rollback().is_some())
    });
    if !is_stale && step.is_none() {
        return None;
    }
    let now = step.or(latest(&round.progress).copied());
    let against_peak =
        now.zip(round.peak_progress()).map(|(now, peak)| now.percent().total_cmp(&peak.percent()));
    let is_peak = match against_peak {
        Some(Ordering::Greater) => true,
        Some(Ordering::Equal) | None => is_stale,
        Some(Ordering::Less) => false,
    };
    is_peak.then_some(VersionsMoment::Peak)
}
