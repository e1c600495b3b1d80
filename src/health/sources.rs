//! What the rule of health reads.

use std::collections::BTreeSet;

use super::kube_system::{LEADER_LEASES, SYSTEM_PODS, SYSTEM_WORKLOADS};
use super::nodes::{ALL_NODE_LEASES, ALL_NODES};
use super::topology::{Topology, api_server_pods, nodes_hosting};
use crate::cluster::snapshot::{Snapshot, Source, SourcePurpose};
use crate::journal::Inventory;
use crate::platforms::kubeadm::{API_SERVER_PODS, ETCD_PODS};
use crate::platforms::{self, PlatformApi};

/// Some sources follow from what others hold, so ask again after reading. `voters` is `cluster.voters`.
pub fn control_plane_sources(
    platform: Option<&dyn PlatformApi>,
    voters: Option<&str>,
    known: &Snapshot,
) -> Vec<Source> {
    let pods = [ETCD_PODS.clone(), API_SERVER_PODS.clone()];
    let mut unlabelled = nodes_hosting(known.all(&ETCD_PODS).chain(api_server_pods(known)));
    unlabelled.retain(|node| !known.lists_node(node));
    let mut sources = platforms::control_plane_node_sources(platform);
    sources.extend(voters.map(Source::declared_voters));
    sources.extend(unlabelled.into_iter().map(Source::node));
    sources.extend(pods);
    sources.extend(platform.iter().flat_map(|api| api.details().sources.clone()));
    sources
}

/// The rest of the cluster, beside its control plane. The guard needs none of it.
pub fn node_and_kube_system_sources() -> impl Iterator<Item = Source> {
    let workloads = SYSTEM_WORKLOADS.iter().map(|(_, source)| source);
    [&*ALL_NODES, &*SYSTEM_PODS].into_iter().chain(workloads).cloned()
}

/// A source that the inventory has to be compared with, and that a resumed process has yet to read.
pub fn first_unread_source(snapshot: &Snapshot, inventory: &Inventory) -> Option<&'static Source> {
    let has_components = inventory.kube_system.as_ref().is_some_and(|system| !system.is_empty());
    let nodes = inventory.all_nodes.is_some().then_some(&*ALL_NODES);
    let pods = has_components.then_some(&*SYSTEM_PODS);
    nodes.into_iter().chain(pods).find(|source| !snapshot.has_read(source))
}

/// What is read once more before a settle period counts, beside the masters' leases.
pub fn heartbeat_lease_sources(snapshot: &Snapshot) -> Vec<Source> {
    let all = LEADER_LEASES.iter().chain([&*ALL_NODE_LEASES]);
    all.filter(|source| is_readable(source, &snapshot.unread)).cloned().collect()
}

/// Whether the source is read, given the scopes that the rule of health has to do without.
pub fn is_readable(source: &Source, unread: &BTreeSet<String>) -> bool {
    let required = matches!(
        source.purpose,
        SourcePurpose::Availability
            | SourcePurpose::FaultCandidates
            | SourcePurpose::FaultPods
            | SourcePurpose::Tracked(_)
            | SourcePurpose::WorkloadPods(_)
    );
    required || unread.is_empty() || !unread.contains(&source.collection.scope())
}

/// The masters' leases change every few seconds, so they are read when needed and not watched.
pub fn node_leases(snapshot: &Snapshot) -> Vec<Source> {
    let nodes = Topology::from_snapshot(snapshot).nodes;
    let leases = nodes.iter().map(|node| Source::node_lease(node.name()));
    leases.filter(|source| is_readable(source, &snapshot.unread)).collect()
}
