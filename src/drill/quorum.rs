//! May this node go down now?

use std::{collections::BTreeMap, fmt, time::Duration};

use super::{
    objects::{ClusterOperator, DisruptionBudget, Etcd, Lease, Node, Pod, Pool},
    snapshot::{Snapshot, Source, VOTER_ROLES},
    state::QuorumSignals,
    time::between,
};

/// A kubelet renews its lease every 10 s, and its node stays Ready for 40 to 50 s after the last time.
const SILENCE: Duration = Duration::from_secs(20);

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Ailment {
    NotReady,
    Silent,
    Cordoned,
    Taken,
    EtcdPodNotReady,
}

impl fmt::Display for Ailment {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::NotReady => "is not Ready",
            Self::Silent => "has stopped renewing its lease",
            Self::Cordoned => "is cordoned",
            Self::Taken => "is taken by the machine-config operator",
            Self::EtcdPodNotReady => "has an etcd pod that is not ready",
        })
    }
}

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
    NodeUnfit(String, Ailment),
    #[error("{0} reports no boot ID, so a reboot could not be proven")]
    NoBootId(String),
    #[error("with {0} etcd member(s), any reboot of one loses quorum")]
    NothingToSpare(usize),
    #[error("master {0} {1}")]
    MasterDown(String, Ailment),
    #[error("{0} of the masters or etcd members that the round began with are gone")]
    MembersMissing(usize),
    #[error("etcd is not whole: {0}")]
    EtcdDegraded(String),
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
    pub const REASONS: [&str; 14] = [
        "unreadable",
        "reboot-unfinished",
        "etcd-catching-up",
        "no-candidate",
        "node-unfit",
        "nothing-to-spare",
        "master-down",
        "etcd-degraded",
        "etcd-budget",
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
            Self::NothingToSpare(_) => "nothing-to-spare",
            Self::MasterDown(..) | Self::MembersMissing(_) => "master-down",
            Self::EtcdDegraded(_) => "etcd-degraded",
            Self::EtcdBudget => "etcd-budget",
            Self::MachineConfigUpdating => "machine-config-updating",
            Self::Paused => "paused",
            Self::OutsideWindow => "outside-window",
            Self::LeaseStale => "lease-stale",
            Self::CannotRecord(_) => "cannot-record",
        }
    }
}

/// What the guard reads on any cluster. Heartbeats come on top, once the masters are known.
pub fn sources(openshift: bool) -> Vec<Source> {
    let signals = match openshift {
        true => vec![
            Source::Operators,
            Source::Pools,
            Source::Infrastructure,
            Source::Etcd,
            Source::EtcdBudget,
        ],
        false => vec![Source::EtcdPods],
    };
    VOTER_ROLES.into_iter().chain(signals).collect()
}

pub fn heartbeats(snapshot: &Snapshot) -> Vec<Source> {
    snapshot.voters().iter().map(|node| Source::Heartbeat(node.name().to_owned())).collect()
}

pub fn signals(snapshot: &Snapshot) -> QuorumSignals {
    QuorumSignals {
        voters: snapshot.voters().len(),
        etcd_status: snapshot.only::<Etcd>(&Source::Etcd).is_some(),
        etcd_budget: snapshot.only::<DisruptionBudget>(&Source::EtcdBudget).is_some(),
        etcd_pods: snapshot.all::<Pod>(&Source::EtcdPods).count(),
    }
}

fn etcd_pods(snapshot: &Snapshot) -> impl Iterator<Item = &Pod> {
    snapshot.all(&Source::EtcdPods)
}

pub fn votes(snapshot: &Snapshot, node: &Node) -> bool {
    node.votes() || etcd_pods(snapshot).any(|pod| pod.node == node.name())
}

pub fn ailment(snapshot: &Snapshot, node: &Node) -> Option<Ailment> {
    let heartbeat = snapshot.only::<Lease>(&Source::Heartbeat(node.name().to_owned()));
    let renewed = heartbeat.and_then(|lease| lease.spec.renew_time);
    if !node.ready() {
        Some(Ailment::NotReady)
    } else if node.taken() {
        Some(Ailment::Taken)
    } else if node.spec.unschedulable {
        Some(Ailment::Cordoned)
    } else if renewed
        .zip(snapshot.server_time)
        .is_some_and(|(renewed, now)| between(renewed, now) > SILENCE)
    {
        Some(Ailment::Silent)
    } else {
        None
    }
}

/// The nodes of kubeadm's etcd pods that are not ready.
pub fn unready_members(snapshot: &Snapshot) -> impl Iterator<Item = &str> {
    etcd_pods(snapshot)
        .filter(|pod| !pod.shape.ready || pod.shape.terminating)
        .map(|pod| pod.node.as_str())
}

/// Every master or etcd member that cannot be counted on.
pub fn unhealthy_voters(snapshot: &Snapshot) -> BTreeMap<&str, Ailment> {
    let members = unready_members(snapshot).map(|node| (node, Ailment::EtcdPodNotReady));
    let masters = snapshot
        .voters()
        .into_iter()
        .filter_map(|node| Some((node.name(), ailment(snapshot, node)?)));
    members.chain(masters).collect()
}

/// What OpenShift says of etcd's members.
pub fn etcd_complaint(snapshot: &Snapshot, had: &QuorumSignals) -> Option<Hold> {
    let gone = |source: Source| {
        Some(Hold::Unreadable { what: source.to_string(), why: "it is gone".to_owned() })
    };
    match snapshot.only::<Etcd>(&Source::Etcd).map(|etcd| &etcd.status.conditions) {
        None if had.etcd_status => return gone(Source::Etcd),
        Some(conditions) if conditions.value("EtcdMembersDegraded") != Some(false) => {
            let words = conditions.get("EtcdMembersDegraded").map(|condition| condition.words());
            return Some(Hold::EtcdDegraded(
                words.unwrap_or_else(|| "it does not report on its members".to_owned()),
            ));
        }
        Some(conditions) if conditions.is_true("EtcdMembersControllerDegraded") => {
            return Some(Hold::EtcdDegraded("its report on its members is out of date".to_owned()));
        }
        _ => {}
    }
    match snapshot.only::<DisruptionBudget>(&Source::EtcdBudget) {
        None if had.etcd_budget => gone(Source::EtcdBudget),
        Some(budget) if budget.status.disruptions_allowed < 1 => Some(Hold::EtcdBudget),
        _ => None,
    }
}

/// How many members vote, by the lowest count that any signal gives.
pub fn members(snapshot: &Snapshot, had: &QuorumSignals) -> usize {
    let now = signals(snapshot);
    let declared = match snapshot.topology() {
        Some("SingleReplica") => 1,
        Some("DualReplica") => 2,
        _ => 0,
    };
    let counts = [declared, now.voters.max(had.voters), now.etcd_pods.max(had.etcd_pods)];
    counts.into_iter().filter(|count| *count > 0).min().unwrap_or(0)
}

/// How many members can be away at once.
pub fn spare(members: usize) -> usize {
    members.saturating_sub(1) / 2
}

fn master_pool_updating(snapshot: &Snapshot) -> bool {
    let mut pools = ["master", "arbiter"]
        .into_iter()
        .filter_map(|name| snapshot.get::<Pool>(&Source::Pools, name));
    pools.any(|pool| pool.status.conditions.is_true("Updating"))
}

fn machine_config_at_work(snapshot: &Snapshot) -> bool {
    let operator = snapshot.get::<ClusterOperator>(&Source::Operators, "machine-config");
    operator.is_some_and(|operator| operator.status.conditions.is_true("Progressing"))
        || master_pool_updating(snapshot)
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
    had: &QuorumSignals,
    own: Own,
    node: &Node,
) -> Result<(), Hold> {
    if let Some(unfinished) = own.unfinished {
        return Err(Hold::RebootUnfinished(unfinished.to_owned()));
    }
    if let Some((source, trouble)) = snapshot.troubles().next() {
        return Err(Hold::Unreadable { what: source.to_string(), why: trouble.message.clone() });
    }
    if votes(snapshot, node) && !own.allow_quorum_loss {
        quorum_survives(snapshot, had, own, node)?;
    }
    if let Some(ailment) = ailment(snapshot, node) {
        return Err(Hold::NodeUnfit(node.name().to_owned(), ailment));
    }
    if node.boot_id().is_empty() {
        return Err(Hold::NoBootId(node.name().to_owned()));
    }
    Ok(())
}

/// A deleted node takes its etcd pod along, and is still one member.
fn missing_members(snapshot: &Snapshot, had: &QuorumSignals, now: &QuorumSignals) -> usize {
    let pods_gone = had.etcd_pods.saturating_sub(now.etcd_pods);
    let lacks_pod = |node: &&Node| !etcd_pods(snapshot).any(|pod| pod.node == node.name());
    let bereft = snapshot.voters().into_iter().filter(lacks_pod).count().min(pods_gone);
    (had.voters.saturating_sub(now.voters) + bereft).max(pods_gone)
}

fn quorum_survives(
    snapshot: &Snapshot,
    had: &QuorumSignals,
    own: Own,
    node: &Node,
) -> Result<(), Hold> {
    let members = members(snapshot, had);
    if spare(members) == 0 {
        return Err(Hold::NothingToSpare(members));
    }
    let now = signals(snapshot);
    let missing = missing_members(snapshot, had, &now);
    let down = unhealthy_voters(snapshot);
    if down.contains_key(node.name()) || down.len() + missing >= spare(members) {
        let first = down
            .into_iter()
            .next()
            .map(|(name, ailment)| Hold::MasterDown(name.to_owned(), ailment));
        return Err(first.unwrap_or(Hold::MembersMissing(missing)));
    }
    if let Some(hold) = etcd_complaint(snapshot, had) {
        return Err(hold);
    }
    if machine_config_at_work(snapshot) {
        return Err(Hold::MachineConfigUpdating);
    }
    match own.just_back.filter(|_| now.etcd_status || now.etcd_budget || now.etcd_pods > 0) {
        Some(name) => Err(Hold::EtcdCatchingUp(name.to_owned())),
        None => Ok(()),
    }
}
