//! Which nodes vote in etcd, and which run an API server. They need not be the same.

use std::collections::BTreeSet;

use super::{
    objects::{ARBITER_ROLE, ETCD_ROLE, MICROK8S_ROLE, Node, Pod},
    snapshot::{Snapshot, Source},
};

/// However many nodes MicroK8s has, dqlite lets three vote, and the API does not say which.
const DQLITE_VOTERS: usize = 3;

pub struct Topology<'a> {
    /// Every node in either set, by name.
    pub nodes: Vec<&'a Node>,
    pub voters: BTreeSet<&'a str>,
    pub api_servers: BTreeSet<&'a str>,
    /// How many vote, where the platform says so.
    pub declared_voters: Option<usize>,
    basis: Basis,
}

/// What told the voters.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Basis {
    DrillFile,
    EtcdLabelsOrPods,
    /// Nothing did, so they are taken to be the masters.
    Masters,
}

/// The nodes on which this source's pods run.
pub fn hosts<'a>(snapshot: &'a Snapshot, source: &Source) -> BTreeSet<&'a str> {
    let pods = snapshot.all::<Pod>(source);
    pods.map(|pod| pod.node.as_str()).filter(|node| !node.is_empty()).collect()
}

impl<'a> Topology<'a> {
    pub fn of(snapshot: &'a Snapshot) -> Self {
        let (etcd_hosts, api_hosts) =
            (hosts(snapshot, &Source::EtcdPods), hosts(snapshot, &Source::ApiServerPods));
        let listed =
            snapshot.sources().filter(|it| matches!(it, Source::Role(_) | Source::Voters(_)));
        let mut names: BTreeSet<_> =
            listed.flat_map(|source| snapshot.all::<Node>(source)).map(Node::name).collect();
        names.extend(etcd_hosts.iter().chain(&api_hosts));
        let mut nodes: Vec<_> = names.into_iter().filter_map(|name| snapshot.node(name)).collect();
        let those = |test: &dyn Fn(&Node) -> bool| -> BTreeSet<&'a str> {
            nodes.iter().filter(|node| test(node)).map(|node| node.name()).collect()
        };

        let api_servers = those(&|node| node.is_master() || api_hosts.contains(node.name()));
        let labelled = those(&|node| node.has_role(ETCD_ROLE));
        let chosen = snapshot.sources().find(|source| matches!(source, Source::Voters(_)));
        let (basis, mut voters) = match chosen {
            Some(source) => (Basis::DrillFile, snapshot.all(source).map(Node::name).collect()),
            None if !labelled.is_empty() => (Basis::EtcdLabelsOrPods, labelled),
            None if etcd_hosts.is_empty() => (Basis::Masters, api_servers.clone()),
            None if etcd_hosts.is_disjoint(&api_servers) => {
                (Basis::EtcdLabelsOrPods, BTreeSet::new())
            }
            // Where some masters have a member, one without may only have lost its pod.
            None => (Basis::EtcdLabelsOrPods, api_servers.clone()),
        };
        voters.extend(those(&|it| it.has_role(ARBITER_ROLE) || etcd_hosts.contains(it.name())));
        let dqlite = basis == Basis::Masters && nodes.iter().any(|it| it.has_role(MICROK8S_ROLE));
        let declared_voters = match snapshot.topology() {
            Some("SingleReplica") => Some(1),
            Some("DualReplica") => Some(2),
            _ => dqlite.then_some(DQLITE_VOTERS),
        };
        nodes.retain(|node| voters.contains(node.name()) || api_servers.contains(node.name()));
        Self { nodes, voters, api_servers, declared_voters, basis }
    }

    pub fn includes(&self, node: &str) -> bool {
        self.voters.contains(node) || self.api_servers.contains(node)
    }

    /// The masters that are taken for voters only because other masters have an etcd pod.
    pub fn voters_without_a_pod(&self, snapshot: &Snapshot) -> Vec<&'a str> {
        let hosts = hosts(snapshot, &Source::EtcdPods);
        let told_by_pods = self.basis != Basis::DrillFile && !hosts.is_empty();
        self.voters.iter().copied().filter(|it| told_by_pods && !hosts.contains(it)).collect()
    }

    /// A label or taint by which the node may vote, and which the voters were not told by.
    pub fn unknown_role<'n>(&self, node: &'n Node) -> Option<&'n str> {
        let roles: &[&str] = match (self.basis, self.includes(node.name())) {
            (Basis::DrillFile, _) | (Basis::EtcdLabelsOrPods, true) => return None,
            (Basis::Masters, true) => &["etcd"],
            (_, false) => &["etcd", "master", "control-plane", "controlplane"],
        };
        let labels = node.metadata.labels.iter();
        let mut marks = labels.chain(node.spec.taints.iter().map(|it| (&it.key, &it.value)));
        let found = marks.find(|(key, value)| match key.rsplit('/').next().unwrap_or_default() {
            "role" => roles.contains(&value.as_str()),
            name => roles.contains(&name) && *value != "false",
        });
        found.map(|(key, _)| key.as_str())
    }
}
