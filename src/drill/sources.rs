//! What a drill reads and watches.

use std::collections::BTreeSet;

use super::Drill;
use crate::cluster::objects::{CONTROL_MAP, Collection, Permission};
use crate::cluster::snapshot::{Snapshot, Source};
use crate::health;
use crate::health::kube_system::{LEADER_LEASES, SYSTEM_WORKLOADS};
use crate::journal::Round;
use crate::platforms::PlatformApi;
use crate::platforms::kubeadm::ETCD_PODS;
use crate::targets::track::baseline_sources;

#[derive(Clone, Copy)]
pub struct DrillSources<'a> {
    pub drill: &'a Drill,
    pub platform: Option<&'static dyn PlatformApi>,
    /// The scopes that we have no right to read.
    pub unread: &'a BTreeSet<String>,
    pub round: Option<&'a Round>,
}

impl DrillSources<'_> {
    /// Some sources follow from what others hold, so ask again after reading.
    pub fn wanted_sources(self, known: &Snapshot) -> Vec<Source> {
        let drill = self.drill;
        let mut sources = vec![Source::own_config_map(CONTROL_MAP)];
        sources.extend(drill.target_sources(known));
        sources.extend(self.round.iter().flat_map(|round| baseline_sources(&round.plan, known)));
        sources.extend(
            drill.checks.iter().flat_map(|configured| configured.check.sources(self.platform)),
        );
        let voters = drill.cluster.voters.as_deref();
        sources.extend(health::sources::control_plane_sources(self.platform, voters, known));
        sources.extend(health::sources::node_and_kube_system_sources());
        sources.extend(drill.faults.iter().flat_map(|fault| fault.sources(self.round, known)));
        sources.retain(|source| health::sources::is_readable(source, self.unread));

        sources.sort();
        sources.dedup();
        sources
    }
}

fn permission_to_watch(collection: &Collection) -> Permission {
    Permission::new(&["list", "watch"], collection.clone())
}

fn kube_system_permissions() -> impl Iterator<Item = Permission> {
    let leases =
        LEADER_LEASES.iter().map(|lease| Permission::new(&["list"], lease.collection.clone()));
    SYSTEM_WORKLOADS.iter().map(|(_, source)| permission_to_watch(&source.collection)).chain(leases)
}

/// The permissions that a run of an earlier format may lack. It goes on without them.
pub fn permissions_new_in_format_3(platform: Option<&dyn PlatformApi>) -> Vec<Permission> {
    let of_platform = platform.iter().flat_map(|api| &api.details().api_server_sources);
    kube_system_permissions()
        .chain(of_platform.map(|source| permission_to_watch(&source.collection)))
        .collect()
}

/// The permissions to read about health that this drill can do without. What they would show is then not
/// judged.
pub fn optional_permissions(drill: &Drill, platform: Option<&dyn PlatformApi>) -> Vec<Permission> {
    let no_faults = drill.faults.is_empty();
    let details = platform.map(|api| api.details());
    let needs_nodes = !no_faults || drill.judges_whole_platform() || drill.cluster.voters.is_some();
    let mut optional =
        Vec::from_iter((!needs_nodes).then(|| permission_to_watch(&Collection::NODES)));
    optional
        .extend(no_faults.then(|| Permission::new(&["list"], Source::node_lease("").collection)));
    optional.extend(
        (no_faults || platform.is_some()).then(|| permission_to_watch(&ETCD_PODS.collection)),
    );
    optional.extend(kube_system_permissions());
    if let Some(details) = details.filter(|_| no_faults) {
        let of_target = drill.target_sources(&Snapshot::default());
        let published = |source: &Source| {
            drill.publish_operator && source.collection.resource == details.own_status.resource
        };
        let spare = details
            .optional_sources
            .iter()
            .filter(|source| !of_target.contains(source) && !published(source));
        optional.extend(spare.map(|source| permission_to_watch(&source.collection)));
    }
    optional
}
