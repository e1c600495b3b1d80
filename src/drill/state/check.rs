use std::fmt;

use serde::{Deserialize, Serialize};

/// Ordered so that the greatest one wins.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Verdict {
    Pass,
    Inconclusive,
    Fail,
    /// Only of a run or a round that has not ended, never of a check.
    Interrupted,
}

impl fmt::Display for Verdict {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Pass => "pass",
            Self::Inconclusive => "inconclusive",
            Self::Fail => "fail",
            Self::Interrupted => "interrupted",
        })
    }
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum CheckKind {
    Accepted,
    Completed,
    Timely,
    Pools,
    Settled,
    TargetKept,
    StateKept,
    Access,
    RollbackPoint,
    RebootsProven,
    NodesReturn,
    Budget(String),
    Recreate(String),
    Audit,
    NotAborted,
    FitForRound,
}

impl CheckKind {
    /// Whether a failure leaves the cluster in a state from which the drill cannot go forward.
    pub fn halts(&self) -> bool {
        matches!(
            self,
            Self::Accepted
                | Self::Completed
                | Self::Pools
                | Self::Settled
                | Self::TargetKept
                | Self::StateKept
                | Self::Access
        )
    }

    /// OpenShift's dashboards key on the `[sig-…]` names.
    fn name(&self, workloads: bool) -> String {
        let name = match (self, workloads) {
            (Self::Accepted, false) => {
                "[sig-cluster-lifecycle] Cluster version operator acknowledges upgrade"
            }
            (Self::Accepted, true) => "[upheaval] Workloads accept their images",
            (Self::Completed, false) => "[sig-cluster-lifecycle] Cluster completes upgrade",
            (Self::Completed, true) => "[upheaval] Workloads complete their rollout",
            (Self::Timely, false) => {
                "[sig-cluster-lifecycle] cluster upgrade should complete in a reasonable time"
            }
            (Self::Timely, true) => "[upheaval] Workloads roll out in the expected time",
            (Self::Pools, _) => "[sig-mco] Machine config pools complete upgrade",
            (Self::Settled, false) => {
                "[sig-cluster-lifecycle] ClusterOperators are available and not degraded after upgrade"
            }
            (Self::Settled, true) => "[upheaval] Workloads stay available after their rollout",
            (Self::TargetKept, _) => "[upheaval] Nobody else changes the target",
            (Self::StateKept, _) => "[upheaval] The cluster's state never goes backwards",
            (Self::Access, _) => "[upheaval] The API accepts the drill's credentials",
            (Self::RollbackPoint, _) => "[upheaval] Rollback is requested at the chosen point",
            (Self::RebootsProven, _) => "[upheaval] A reboot is proven",
            (Self::NodesReturn, _) => "[upheaval] Rebooted nodes come back",
            (Self::Budget(probe), _) => {
                return format!("[upheaval] Probe {probe} stays within its budget");
            }
            (Self::Recreate(name), _) => {
                return format!("[upheaval] Old and new pods of {name} never run together");
            }
            (Self::Audit, _) => "[upheaval] Platform DaemonSets use an allowed update strategy",
            (Self::NotAborted, _) => "[upheaval] The drill is not aborted",
            (Self::FitForRound, _) => "[upheaval] The cluster is fit for the next round",
        };
        name.to_owned()
    }
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Check {
    pub kind: CheckKind,
    pub name: String,
    pub result: Verdict,
    pub message: String,
}

impl Check {
    /// Whether it stops the leg. A cluster that was never seen to settle does too.
    pub fn halts(&self) -> bool {
        match self.result {
            Verdict::Fail => self.kind.halts(),
            Verdict::Inconclusive => self.kind == CheckKind::Settled,
            Verdict::Pass | Verdict::Interrupted => false,
        }
    }
    pub fn new(
        drill: &crate::config::Drill,
        kind: CheckKind,
        result: Verdict,
        message: impl AsRef<str>,
    ) -> Self {
        let workloads = matches!(drill.upgrade.subject, crate::config::Subject::Workloads(_));
        let message = crate::drill::text::clip_to(message.as_ref(), 4000);
        Self { name: kind.name(workloads), kind, result, message }
    }
}
