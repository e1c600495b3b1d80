//! Why a fault that is due does not start.

use crate::journal::{EtcdProblem, NodeProblem};

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum Hold {
    #[error("cannot read {what}: {why}")]
    Unreadable { what: String, why: String },
    #[error("the outcome of our fault on {0} is not known yet")]
    FaultUnfinished(String),
    #[error("the reports on etcd may not show our fault on {0} yet")]
    EtcdCatchingUp(String),
    #[error("no node or pod matches")]
    NoCandidate,
    #[error("cannot tell who leads: {0}")]
    LeaderUnknown(String),
    #[error("the fault could not be proven: {0}")]
    CannotProve(String),
    #[error("{0} {1}")]
    NodeUnfit(String, NodeProblem),
    #[error("{0} reports no boot ID, so a fault on it could not be proven")]
    NoBootId(String),
    #[error("with {0} etcd member(s), taking one down loses quorum")]
    NothingToSpare(usize),
    #[error("{0} runs the only API server")]
    OnlyApiServer(String),
    #[error("{node} has {role}, so it may vote in etcd: say which nodes do with `cluster.voters`")]
    TopologyUnknown { node: String, role: String },
    #[error("master {0} {1}")]
    MasterDown(String, NodeProblem),
    #[error("{0} of the masters or etcd members that the round began with are gone")]
    MembersMissing(usize),
    #[error("the API servers' guard budget allows no disruption")]
    ApiServerBudget,
    #[error("the API servers are being restarted in turn, and {0} would be the only one left")]
    ApiServersRolling(String),
    #[error("{0}")]
    Etcd(EtcdProblem),
    #[error("{0} is running, and may begin to update a master at any moment")]
    NodeUpdatesRunning(&'static str),
    #[error("the drill is paused")]
    Paused,
    #[error("outside `repeat.windows`")]
    OutsideWindow,
    #[error("the drill's lease has not been renewed")]
    LeaseStale,
    #[error("the fault could not be recorded first: {0}")]
    CannotRecord(String),
}

impl Hold {
    /// Every value of `reason`, so that each has a metric series from the start.
    #[rustfmt::skip]
    pub const REASONS: [&str; 18] = [
        "unreadable", "reboot-unfinished", "etcd-catching-up", "no-candidate", "node-unfit",
        "nothing-to-spare", "master-down", "etcd-degraded", "etcd-updating", "etcd-budget",
        "topology-unknown", "machine-config-updating", "paused", "outside-window", "lease-stale", "cannot-record",
        "leader-unknown", "cannot-prove",
    ];

    /// The released name, for reports and metric labels.
    pub fn reason(&self) -> &'static str {
        match self {
            Self::Unreadable { .. } | Self::Etcd(EtcdProblem::ReportGone(_)) => "unreadable",
            Self::FaultUnfinished(_) => "reboot-unfinished",
            Self::EtcdCatchingUp(_) => "etcd-catching-up",
            Self::NoCandidate => "no-candidate",
            Self::LeaderUnknown(_) => "leader-unknown",
            Self::CannotProve(_) => "cannot-prove",
            Self::NodeUnfit(..) | Self::NoBootId(_) => "node-unfit",
            Self::NothingToSpare(_) | Self::OnlyApiServer(_) => "nothing-to-spare",
            Self::MasterDown(..)
            | Self::MembersMissing(_)
            | Self::ApiServerBudget
            | Self::ApiServersRolling(_) => "master-down",
            Self::Etcd(EtcdProblem::Degraded(_)) => "etcd-degraded",
            Self::Etcd(EtcdProblem::Updating(_)) => "etcd-updating",
            Self::Etcd(EtcdProblem::NoDisruptionAllowed) => "etcd-budget",
            Self::TopologyUnknown { .. } => "topology-unknown",
            Self::NodeUpdatesRunning(_) => "machine-config-updating",
            Self::Paused => "paused",
            Self::OutsideWindow => "outside-window",
            Self::LeaseStale => "lease-stale",
            Self::CannotRecord(_) => "cannot-record",
        }
    }
}
