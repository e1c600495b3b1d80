//! Which nodes vote in etcd, and which run an API server. They need not be the same.

use std::collections::BTreeSet;

use crate::cluster::objects::{Node, Pod};
use crate::cluster::snapshot::{Snapshot, SourcePurpose};
use crate::platforms::kubeadm::ETCD_PODS;
use crate::platforms::{self, NodeRole, PLATFORMS};

pub struct Topology<'a> {
    /// Every node in either set, by name.
    pub nodes: Vec<&'a Node>,
    pub voters: BTreeSet<&'a str>,
    pub api_servers: BTreeSet<&'a str>,
    /// The nodes that have a pod of etcd, and those that have one of an API server.
    pub etcd_hosts: BTreeSet<&'a str>,
    pub api_hosts: BTreeSet<&'a str>,
    /// The most that vote, where the platform sets that.
    pub voter_limit: Option<usize>,
    basis: VoterEvidence,
}

/// How the voters were identified.
#[derive(Clone, Copy, PartialEq, Eq)]
enum VoterEvidence {
    DrillFile,
    EtcdLabelsOrPods,
    /// Nothing identifies the voters, so all masters are assumed to vote.
    Masters,
}

/// The API servers' pods, in whichever namespace the platform keeps them.
pub fn api_server_pods(snapshot: &Snapshot) -> impl Iterator<Item = &Pod> {
    let sources = snapshot.non_workload_sources();
    let sources = sources.filter(|source| source.purpose == SourcePurpose::ApiServerPods);
    sources.flat_map(|source| snapshot.all(source))
}

pub fn nodes_hosting<'a>(pods: impl Iterator<Item = &'a Pod>) -> BTreeSet<&'a str> {
    pods.map(|pod| pod.node.as_str()).filter(|node| !node.is_empty()).collect()
}

impl<'a> Topology<'a> {
    pub fn from_snapshot(snapshot: &'a Snapshot) -> Self {
        let etcd_hosts = nodes_hosting(snapshot.all(&ETCD_PODS));
        let api_hosts = nodes_hosting(api_server_pods(snapshot));
        let listed = snapshot.non_workload_sources().filter(|source| {
            matches!(
                source.purpose,
                SourcePurpose::ControlPlaneNodes | SourcePurpose::DeclaredVoters
            )
        });
        let mut names: BTreeSet<_> =
            listed.flat_map(|source| snapshot.all::<Node>(source)).map(Node::name).collect();
        names.extend(etcd_hosts.iter().chain(&api_hosts));
        let mut nodes: Vec<_> = names.into_iter().filter_map(|name| snapshot.node(name)).collect();
        let those = |test: &dyn Fn(&Node) -> bool| -> BTreeSet<&'a str> {
            nodes.iter().filter(|node| test(node)).map(|node| node.name()).collect()
        };

        let api_servers =
            those(&|node| platforms::is_master(node) || api_hosts.contains(node.name()));
        let labelled = those(&|node| platforms::has_role(node, &[NodeRole::Etcd]));
        let chosen = snapshot
            .non_workload_sources()
            .find(|source| source.purpose == SourcePurpose::DeclaredVoters);
        let (basis, mut voters) = match chosen {
            Some(source) => {
                (VoterEvidence::DrillFile, snapshot.all(source).map(Node::name).collect())
            }
            None if !labelled.is_empty() => (VoterEvidence::EtcdLabelsOrPods, labelled),
            None if etcd_hosts.is_empty() => (VoterEvidence::Masters, api_servers.clone()),
            None if etcd_hosts.is_disjoint(&api_servers) => {
                (VoterEvidence::EtcdLabelsOrPods, BTreeSet::new())
            }
            // Where some masters have a member, one without may only have lost its pod.
            None => (VoterEvidence::EtcdLabelsOrPods, api_servers.clone()),
        };
        voters.extend(those(&|node| {
            platforms::has_role(node, &[NodeRole::Arbiter]) || etcd_hosts.contains(node.name())
        }));
        let assumed = if basis == VoterEvidence::Masters { &nodes[..] } else { &[] };
        let voter_limit =
            PLATFORMS.iter().find_map(|platform| platform.max_etcd_voters(snapshot, assumed));
        nodes.retain(|node| voters.contains(node.name()) || api_servers.contains(node.name()));
        Self { nodes, voters, api_servers, etcd_hosts, api_hosts, voter_limit, basis }
    }

    pub fn includes(&self, node: &str) -> bool {
        self.voters.contains(node) || self.api_servers.contains(node)
    }

    /// The masters that are taken for voters only because other masters have an etcd pod.
    pub fn voters_without_a_pod(&self) -> impl Iterator<Item = &'a str> {
        let told_by_pods = self.basis != VoterEvidence::DrillFile && !self.etcd_hosts.is_empty();
        self.voters.difference(&self.etcd_hosts).copied().filter(move |_| told_by_pods)
    }

    /// A label or taint that suggests that the node votes, and that was not used to identify the voters.
    pub fn unexplained_role_label<'n>(&self, node: &'n Node) -> Option<&'n str> {
        let roles: &[&str] = match (self.basis, self.includes(node.name())) {
            (VoterEvidence::DrillFile, _) | (VoterEvidence::EtcdLabelsOrPods, true) => return None,
            (VoterEvidence::Masters, true) => &["etcd"],
            (_, false) => &["etcd", "master", "control-plane", "controlplane"],
        };
        let labels = node.metadata.labels.iter();
        let mut marks =
            labels.chain(node.spec.taints.iter().map(|taint| (&taint.key, &taint.value)));
        let found = marks.find(|(key, value)| match key.rsplit('/').next().unwrap_or_default() {
            "role" => roles.contains(&value.as_str()),
            name => roles.contains(&name) && *value != "false",
        });
        found.map(|(key, _)| key.as_str())
    }
}
