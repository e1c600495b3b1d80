//! May this node go down now? A majority of the voters and one API server must stay.

use std::collections::BTreeMap;

use super::{
    health::{self, NodeProblem, Part, Problem},
    objects::{ClusterOperator, Node},
    snapshot::{Snapshot, Source},
    state::Inventory,
    topology::{Topology, hosts},
};

/// Why no reboot starts now.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum Hold {
    #[error("cannot read {what}: {why}")]
    Unreadable { what: String, why: String },
    #[error("the outcome of our reboot of {0} is not known yet")]
    RebootUnfinished(String),
    #[error("etcd's signals may not show our reboot of {0} yet")]
    EtcdCatchingUp(String),
    #[error("no node matches")]
    NoCandidate,
    #[error("{0} {1}")]
    NodeUnfit(String, NodeProblem),
    #[error("{0} reports no boot ID, so a reboot could not be proven")]
    NoBootId(String),
    #[error("with {0} etcd member(s), any reboot of one loses quorum")]
    NothingToSpare(usize),
    #[error("{0} runs the only API server")]
    OnlyApiServer(String),
    #[error("{node} has {role}, so it may vote in etcd: say which nodes do with `cluster.voters`")]
    TopologyUnknown { node: String, role: String },
    #[error("master {0} {1}")]
    MasterDown(String, NodeProblem),
    #[error("{0} of the masters or etcd members that the round began with are gone")]
    MembersMissing(usize),
    #[error("etcd is not whole: {0}")]
    EtcdDegraded(String),
    #[error("etcd's operator is restarting its members: {0}")]
    EtcdUpdating(String),
    #[error("etcd's guard budget allows no disruption")]
    EtcdBudget,
    #[error("the machine-config operator is at work and may take a master at any moment")]
    MachineConfigUpdating,
    #[error("the drill is paused")]
    Paused,
    #[error("outside `repeat.windows`")]
    OutsideWindow,
    #[error("the drill's lease has not been renewed")]
    LeaseStale,
    #[error("the reboot could not be recorded first: {0}")]
    CannotRecord(String),
}

impl Hold {
    /// Every value of `reason`, so that each has a metric series from the start.
    pub const REASONS: [&str; 16] = [
        "unreadable",
        "reboot-unfinished",
        "etcd-catching-up",
        "no-candidate",
        "node-unfit",
        "nothing-to-spare",
        "master-down",
        "etcd-degraded",
        "etcd-updating",
        "etcd-budget",
        "topology-unknown",
        "machine-config-updating",
        "paused",
        "outside-window",
        "lease-stale",
        "cannot-record",
    ];

    /// For reports and metric labels.
    pub fn reason(&self) -> &'static str {
        match self {
            Self::Unreadable { .. } => "unreadable",
            Self::RebootUnfinished(_) => "reboot-unfinished",
            Self::EtcdCatchingUp(_) => "etcd-catching-up",
            Self::NoCandidate => "no-candidate",
            Self::NodeUnfit(..) | Self::NoBootId(_) => "node-unfit",
            Self::NothingToSpare(_) | Self::OnlyApiServer(_) => "nothing-to-spare",
            Self::MasterDown(..) | Self::MembersMissing(_) => "master-down",
            Self::EtcdDegraded(_) => "etcd-degraded",
            Self::EtcdUpdating(_) => "etcd-updating",
            Self::TopologyUnknown { .. } => "topology-unknown",
            Self::EtcdBudget => "etcd-budget",
            Self::MachineConfigUpdating => "machine-config-updating",
            Self::Paused => "paused",
            Self::OutsideWindow => "outside-window",
            Self::LeaseStale => "lease-stale",
            Self::CannotRecord(_) => "cannot-record",
        }
    }
}

/// Every node of the control plane that cannot be counted on, with its gravest problem.
pub fn unhealthy_nodes(problems: &[Problem]) -> BTreeMap<&str, NodeProblem> {
    let nodes = problems.iter().rev().filter_map(|problem| match problem {
        Problem::Node(name, problem) => Some((name.as_str(), *problem)),
        _ => None,
    });
    nodes.collect()
}

/// What OpenShift says of etcd's members.
pub fn etcd_hold(problems: &[Problem]) -> Option<Hold> {
    problems.iter().find_map(|problem| match problem {
        Problem::Gone(part) => {
            Some(Hold::Unreadable { what: part.to_string(), why: "it is gone".to_owned() })
        }
        Problem::EtcdDegraded(words) => Some(Hold::EtcdDegraded(words.clone())),
        Problem::EtcdUpdating(words) => Some(Hold::EtcdUpdating(words.clone())),
        Problem::EtcdBudget => Some(Hold::EtcdBudget),
        _ => None,
    })
}

/// How many members vote, by the lowest count that any signal gives.
pub fn members(snapshot: &Snapshot, topology: &Topology, inventory: &Inventory) -> usize {
    let counts = [
        topology.declared_voters.unwrap_or(0),
        topology.voters.len().max(inventory.voters.len()),
        hosts(snapshot, &Source::EtcdPods).len().max(inventory.etcd_pods.len()),
    ];
    counts.into_iter().filter(|count| *count > 0).min().unwrap_or(0)
}

/// How many members can be away at once.
pub fn spare(members: usize) -> usize {
    members.saturating_sub(1) / 2
}

fn machine_config_at_work(snapshot: &Snapshot) -> bool {
    let operator = snapshot.get::<ClusterOperator>(&Source::Operators, "machine-config");
    let mut pools = snapshot.pools().filter(|pool| pool.is_of_the_control_plane());
    operator.is_some_and(|operator| operator.status.conditions.is_true("Progressing"))
        || pools.any(|pool| pool.status.conditions.is_true("Updating"))
}

/// What the run itself knows that no object in the cluster shows.
#[derive(Debug, Clone, Copy, Default)]
pub struct Own<'a> {
    /// The node of a reboot of ours that has no outcome yet.
    pub unfinished: Option<&'a str>,
    /// A master that has just come back, without etcd's signals having shown it gone.
    pub just_back: Option<&'a str>,
    pub allow_quorum_loss: bool,
}

pub fn may_reboot(
    snapshot: &Snapshot,
    inventory: &Inventory,
    own: Own,
    node: &Node,
) -> Result<(), Hold> {
    if let Some(unfinished) = own.unfinished {
        return Err(Hold::RebootUnfinished(unfinished.to_owned()));
    }
    if let Some((source, trouble)) = snapshot.troubles().next() {
        return Err(Hold::Unreadable { what: source.to_string(), why: trouble.message.clone() });
    }
    let (name, topology) = (node.name(), Topology::of(snapshot));
    if !own.allow_quorum_loss {
        if let Some(role) = topology.unknown_role(node) {
            return Err(Hold::TopologyUnknown { node: name.to_owned(), role: role.to_owned() });
        }
        // A master that has lost its label has not lost its vote.
        if topology.includes(name) || inventory.nodes.contains_key(name) {
            control_plane_survives(snapshot, &topology, inventory, own, name)?;
        }
    }
    if let Some(problem) = health::node_problems(snapshot, node).next() {
        return Err(Hold::NodeUnfit(name.to_owned(), problem));
    }
    if node.boot_id().is_empty() {
        return Err(Hold::NoBootId(name.to_owned()));
    }
    Ok(())
}

/// How many of this part are missing, and the nodes that have lost theirs.
fn missing<'a>(problems: &'a [Problem], wanted: &Part) -> (usize, &'a [String]) {
    let found = problems.iter().find_map(|problem| match problem {
        Problem::Missing { part, count, nodes } if part == wanted => Some((*count, &nodes[..])),
        _ => None,
    });
    found.unwrap_or_default()
}

fn control_plane_survives(
    snapshot: &Snapshot,
    topology: &Topology,
    inventory: &Inventory,
    own: Own,
    node: &str,
) -> Result<(), Hold> {
    let problems = health::of_control_plane(snapshot, inventory);
    quorum_survives(&problems, topology, inventory, members(snapshot, topology, inventory), node)?;
    // Whether it is no member, or one that is down, decides how many can be spared.
    let mut doubtful = topology.voters_without_a_pod(snapshot).into_iter();
    if let Some(other) = doubtful.find(|it| !inventory.etcd_pods.contains(*it)) {
        let role = "a master's role and no etcd pod".to_owned();
        return Err(Hold::TopologyUnknown { node: other.to_owned(), role });
    }
    if topology.api_servers.contains(node) {
        an_api_server_stays(&problems, topology, inventory, node)?;
    }
    if let Some(hold) = etcd_hold(&problems) {
        return Err(hold);
    }
    if machine_config_at_work(snapshot) {
        return Err(Hold::MachineConfigUpdating);
    }
    let has_signals =
        inventory.etcd_status || inventory.etcd_budget || !inventory.etcd_pods.is_empty();
    match own.just_back.filter(|_| has_signals) {
        Some(name) => Err(Hold::EtcdCatchingUp(name.to_owned())),
        None => Ok(()),
    }
}

fn quorum_survives(
    problems: &[Problem],
    topology: &Topology,
    inventory: &Inventory,
    members: usize,
    node: &str,
) -> Result<(), Hold> {
    if spare(members) == 0 && topology.voters.contains(node) {
        return Err(Hold::NothingToSpare(members));
    }
    let mut down = unhealthy_nodes(problems);
    down.retain(|name, problem| match problem {
        NodeProblem::EtcdPodNotReady => true,
        // Otherwise it is a master that is not all the way back.
        NodeProblem::ApiServerPodNotReady
            if Problem::Node((*name).to_owned(), *problem).was_there_before(inventory) =>
        {
            false
        }
        _ => topology.voters.contains(name),
    });
    // A deleted node takes its etcd pod along, and is still one member.
    let (pods_gone, had_pods) = missing(problems, &Part::EtcdPods);
    let without_pod =
        had_pods.iter().filter(|name| topology.voters.contains(name.as_str())).count();
    let gone = (missing(problems, &Part::Voters).0 + without_pod).max(pods_gone);
    // An API server waits too while etcd has nothing to spare, as clients may depend on it alone.
    if down.contains_key(node) || down.len() + gone >= spare(members).max(1) {
        let first = down.pop_first().map(|(name, it)| Hold::MasterDown(name.to_owned(), it));
        return Err(first.unwrap_or(Hold::MembersMissing(gone)));
    }
    Ok(())
}

fn an_api_server_stays(
    problems: &[Problem],
    topology: &Topology,
    inventory: &Inventory,
    node: &str,
) -> Result<(), Hold> {
    let (down, (_, without_pod)) =
        (unhealthy_nodes(problems), missing(problems, &Part::ApiServerPods));
    let mut others = topology.api_servers.iter().filter(|other| **other != node);
    let serves = |name: &&str| !down.contains_key(name) && !without_pod.iter().any(|it| it == name);
    if others.clone().any(serves) {
        return Ok(());
    }
    let expected = topology.api_servers.len().max(inventory.api_servers.len());
    Err(match others.find_map(|name| Some((name, down.get(name)?))) {
        Some((name, problem)) => Hold::MasterDown((*name).to_owned(), *problem),
        None if expected > 1 => Hold::MembersMissing(expected - 1),
        None => Hold::OnlyApiServer(node.to_owned()),
    })
}
