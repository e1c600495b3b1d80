//! What the rule of health reads.

use std::collections::BTreeSet;

use crate::{
    config::{Drill, Subject},
    drill::{
        objects::CONTROL_PLANE_ROLE,
        snapshot::{Snapshot, Source, roles},
        state::Signal,
        topology::{Topology, hosts},
    },
};

impl Signal {
    pub fn of(source: &Source) -> Option<Self> {
        Some(match source {
            Source::Role(_) | Source::Voters(_) | Source::Node(_) => Self::Nodes,
            Source::Heartbeat(_) => Self::NodeLeases,
            Source::EtcdPods | Source::ApiServerPods => Self::ControlPlanePods,
            Source::Operators => Self::Operators,
            Source::Pools => Self::Pools,
            Source::Etcd => Self::EtcdStatus,
            Source::EtcdBudget => Self::EtcdBudget,
            _ => return None,
        })
    }

    /// One of its sources. They all take the same right.
    pub fn source(self) -> Source {
        match self {
            Self::Nodes => Source::Role(CONTROL_PLANE_ROLE),
            Self::NodeLeases => Source::Heartbeat(String::new()),
            Self::ControlPlanePods => Source::EtcdPods,
            Self::Operators => Source::Operators,
            Self::Pools => Source::Pools,
            Self::EtcdStatus => Source::Etcd,
            Self::EtcdBudget => Source::EtcdBudget,
        }
    }
}

/// The signals that this drill can do without. What they would show is then not judged.
pub fn optional(drill: &Drill, openshift: bool) -> Vec<Signal> {
    let (release, reboots) =
        (matches!(drill.upgrade.subject, Subject::Releases(_)), drill.reboots.is_some());
    let signals = [
        (Signal::Nodes, !release && !reboots && drill.voters.is_none()),
        (Signal::NodeLeases, !reboots),
        (Signal::ControlPlanePods, openshift || !reboots),
        (Signal::Operators, openshift && !release && !reboots && !drill.publish_operator),
        (Signal::Pools, openshift && !release && !reboots),
        (Signal::EtcdStatus, openshift && !reboots),
        (Signal::EtcdBudget, openshift && !reboots),
    ];
    signals.into_iter().filter_map(|(signal, optional)| optional.then_some(signal)).collect()
}

/// Some follow from what others hold, so ask again after reading. `voters` is `cluster.voters`.
pub fn watched(openshift: bool, voters: Option<&str>, known: &Snapshot) -> Vec<Source> {
    let pods = [Source::EtcdPods, Source::ApiServerPods];
    let unlabelled: BTreeSet<_> =
        pods.iter().flat_map(|it| hosts(known, it)).filter(|it| !known.lists_node(it)).collect();
    let mut sources = roles(openshift);
    sources.extend(voters.map(|selector| Source::Voters(selector.to_owned())));
    sources.extend(unlabelled.into_iter().map(|node| Source::Node(node.to_owned())));
    sources.extend(pods);
    if openshift {
        use Source::{Etcd, EtcdBudget, Infrastructure, Operators, Pools, Version};
        sources.extend([Version, Operators, Pools, Infrastructure, Etcd, EtcdBudget]);
    }
    sources
}

/// Whether it may be read, given the signals that may not.
pub fn is_readable(source: &Source, unread: &BTreeSet<Signal>) -> bool {
    Signal::of(source).is_none_or(|signal| !unread.contains(&signal))
}

/// The masters' leases change every few seconds, so they are read when needed and not watched.
pub fn heartbeats(snapshot: &Snapshot) -> Vec<Source> {
    let nodes = Topology::of(snapshot).nodes;
    let leases = nodes.iter().map(|node| Source::Heartbeat(node.name().to_owned()));
    leases.filter(|source| is_readable(source, &snapshot.unread)).collect()
}
