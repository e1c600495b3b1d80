//! May this node go down now? A majority of the voters and one API server must stay.

use std::collections::BTreeMap;
use std::time::Duration;

use super::control_plane;
use super::hold::Hold;
use super::topology::Topology;
use crate::cluster::objects::Node;
use crate::cluster::snapshot::Snapshot;
use crate::journal::{ControlPlanePart, EtcdProblem, HealthProblem, Inventory, NodeProblem};
use crate::platforms;

/// What a fault takes down on its node.
#[derive(Debug, Clone, Copy)]
pub struct Footprint {
    pub etcd_member: bool,
    pub api_server: bool,
    /// How long after the fault has acted the node can still look healthy.
    pub unnoticed_for: Duration,
}

impl Footprint {
    pub const WHOLE_NODE: Self =
        Self { etcd_member: true, api_server: true, unnoticed_for: Duration::ZERO };

    pub fn touches_the_control_plane(self) -> bool {
        self.etcd_member || self.api_server
    }
}

/// Every node of the control plane that cannot be counted on, with its gravest problem.
pub fn unhealthy_nodes(problems: &[HealthProblem]) -> BTreeMap<&str, NodeProblem> {
    let nodes = problems.iter().rev().filter_map(|problem| match problem {
        HealthProblem::Node(name, problem) => Some((name.as_str(), *problem)),
        _ => None,
    });
    nodes.collect()
}

/// What the platform reports against etcd.
pub fn etcd_problem(problems: &[HealthProblem]) -> Option<&EtcdProblem> {
    problems.iter().find_map(|problem| match problem {
        HealthProblem::Etcd(problem) => Some(problem),
        _ => None,
    })
}

/// How many members vote, by the lowest count that any signal gives.
pub fn count_etcd_members(topology: &Topology, inventory: &Inventory) -> usize {
    let counts = [
        topology.voter_limit.unwrap_or(0),
        topology.voters.len().max(inventory.voters.len()),
        topology.etcd_hosts.len().max(inventory.etcd_pods.len()),
    ];
    counts.into_iter().filter(|count| *count > 0).min().unwrap_or(0)
}

/// How many members can be away at once.
pub fn tolerated_losses(members: usize) -> usize {
    members.saturating_sub(1) / 2
}

/// What the run itself knows that no object in the cluster shows.
#[derive(Debug, Clone, Copy, Default)]
pub struct GuardContext<'a> {
    /// The node of a fault of ours that has no outcome yet.
    pub unfinished: Option<&'a str>,
    /// A master that has just come back, without etcd's signals having shown it gone.
    pub just_back: Option<&'a str>,
    /// The masters that host a tracked object in mid-change.
    pub changing: &'a [String],
    pub allow_quorum_loss: bool,
}

/// What is wrong with the control plane, counting the masters that the upgrade is `changing`.
pub fn control_plane_problems(
    snapshot: &Snapshot,
    inventory: &Inventory,
    changing: &[String],
) -> Vec<HealthProblem> {
    let mut problems = control_plane::problems(snapshot, inventory);
    let updating =
        |node: &String| HealthProblem::Node(node.clone(), NodeProblem::Updating("the upgrade"));
    // First, so that no problem that the guard may excuse hides one of these.
    problems.splice(..0, changing.iter().map(updating));
    problems
}

/// What every fault needs, even one that takes no node down.
pub fn check_fault_may_start(snapshot: &Snapshot, own: GuardContext) -> Result<(), Hold> {
    if let Some(unfinished) = own.unfinished {
        return Err(Hold::FaultUnfinished(unfinished.to_owned()));
    }
    if let Some((source, error)) = snapshot.read_errors().next() {
        return Err(Hold::Unreadable { what: source.to_string(), why: error.message.clone() });
    }
    Ok(())
}

/// Whether the cluster can spare the footprint on this node, on top of all that is down already.
pub fn check_may_go_down(
    snapshot: &Snapshot,
    inventory: &Inventory,
    own: GuardContext,
    node: &Node,
    footprint: Footprint,
) -> Result<(), Hold> {
    check_fault_may_start(snapshot, own)?;
    let name = node.name();
    let topology = Topology::from_snapshot(snapshot);
    if !own.allow_quorum_loss && footprint.touches_the_control_plane() {
        if let Some(role) = topology.unexplained_role_label(node) {
            return Err(Hold::TopologyUnknown { node: name.to_owned(), role: role.to_owned() });
        }
        // A master that has lost its label has not lost its vote.
        if topology.includes(name) || inventory.nodes.contains_key(name) {
            check_control_plane_survives(snapshot, &topology, inventory, own, name, footprint)?;
        }
    }
    if let Some(problem) = control_plane::node_problems(snapshot, node).next() {
        return Err(Hold::NodeUnfit(name.to_owned(), problem));
    }
    if node.boot_id().is_empty() {
        return Err(Hold::NoBootId(name.to_owned()));
    }
    Ok(())
}

/// How many of this part are missing, and the nodes that have lost theirs.
fn count_missing(problems: &[HealthProblem], wanted: ControlPlanePart) -> (usize, &[String]) {
    let found = problems.iter().find_map(|problem| match problem {
        HealthProblem::Missing { part, count, nodes } if *part == wanted => {
            Some((*count, &nodes[..]))
        }
        _ => None,
    });
    found.unwrap_or_default()
}

fn check_control_plane_survives(
    snapshot: &Snapshot,
    topology: &Topology,
    inventory: &Inventory,
    own: GuardContext,
    node: &str,
    footprint: Footprint,
) -> Result<(), Hold> {
    let problems = control_plane_problems(snapshot, inventory, own.changing);
    let members = count_etcd_members(topology, inventory);
    if tolerated_losses(members) == 0 && footprint.etcd_member && topology.voters.contains(node) {
        return Err(Hold::NothingToSpare(members));
    }
    check_quorum_survives(&problems, topology, inventory, members, node)?;
    // A master without an etcd pod may be no member, or a failed one. We cannot tell, so hold.
    let mut doubtful = topology.voters_without_a_pod();
    if let Some(other) = doubtful.find(|voter| !inventory.etcd_pods.contains(*voter)) {
        let role = "a master's role and no etcd pod".to_owned();
        return Err(Hold::TopologyUnknown { node: other.to_owned(), role });
    }
    if footprint.api_server && topology.api_servers.contains(node) {
        check_api_server_remains(snapshot, &problems, topology, inventory, node)?;
    }
    if let Some(problem) = etcd_problem(&problems) {
        return Err(Hold::Etcd(problem.clone()));
    }
    if let Some(api) = platforms::apis().find(|api| api.may_update_a_master(snapshot)) {
        return Err(Hold::NodeUpdatesRunning(api.details().node_updater));
    }
    let has_signals = !inventory.etcd_reports.is_empty() || !inventory.etcd_pods.is_empty();
    match own.just_back.filter(|_| has_signals) {
        Some(name) => Err(Hold::EtcdCatchingUp(name.to_owned())),
        None => Ok(()),
    }
}

fn check_quorum_survives(
    problems: &[HealthProblem],
    topology: &Topology,
    inventory: &Inventory,
    members: usize,
    node: &str,
) -> Result<(), Hold> {
    let mut down = unhealthy_nodes(problems);
    down.retain(|name, problem| match problem {
        NodeProblem::EtcdPodNotReady => true,
        // A pod that was unready before the round is ignored. Any other shows a master still recovering.
        NodeProblem::ApiServerPodNotReady
            if HealthProblem::Node((*name).to_owned(), *problem).is_preexisting(inventory) =>
        {
            false
        }
        _ => topology.voters.contains(name),
    });
    // A deleted node takes its etcd pod along, and is still one member.
    let (pods_gone, had_pods) = count_missing(problems, ControlPlanePart::EtcdPods);
    let without_pod =
        had_pods.iter().filter(|name| topology.voters.contains(name.as_str())).count();
    let gone = (count_missing(problems, ControlPlanePart::Voters).0 + without_pod).max(pods_gone);
    // This holds a node with only an API server too, since clients may depend on that server alone.
    if down.contains_key(node) || down.len() + gone >= tolerated_losses(members).max(1) {
        let first =
            down.pop_first().map(|(name, problem)| Hold::MasterDown(name.to_owned(), problem));
        return Err(first.unwrap_or(Hold::MembersMissing(gone)));
    }
    Ok(())
}

fn check_api_server_remains(
    snapshot: &Snapshot,
    problems: &[HealthProblem],
    topology: &Topology,
    inventory: &Inventory,
    node: &str,
) -> Result<(), Hold> {
    let mut down = unhealthy_nodes(problems);
    // Where API servers run as pods, a master without one does not serve, however Ready it is.
    if !topology.api_hosts.is_empty() || !inventory.api_server_pods.is_empty() {
        for name in topology.api_servers.difference(&topology.api_hosts) {
            down.entry(name).or_insert(NodeProblem::NoApiServerPod);
        }
    }
    let serving =
        Vec::from_iter(topology.api_servers.iter().filter(|name| !down.contains_key(*name)));
    let left = Vec::from_iter(serving.iter().filter(|name| ***name != node));
    let Some(last) = left.first() else {
        let expected = topology.api_servers.len().max(inventory.api_servers.len());
        let mut others = topology.api_servers.iter().filter(|other| **other != node);
        return Err(match others.find_map(|name| Some((name, down.get(name)?))) {
            Some((name, problem)) => Hold::MasterDown((*name).to_owned(), *problem),
            None if expected > 1 => Hold::MembersMissing(expected - 1),
            None => Hold::OnlyApiServer(node.to_owned()),
        });
    };
    for api in platforms::apis() {
        // The pod of a server that is shutting down can go on saying that it is ready.
        if api.api_server_count_if_tight(snapshot).is_some_and(|count| count < serving.len()) {
            return Err(Hold::ApiServerBudget);
        }
        if left.len() == 1 && api.may_restart_an_api_server(snapshot) {
            return Err(Hold::ApiServersRolling((**last).to_string()));
        }
    }
    Ok(())
}
