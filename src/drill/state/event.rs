//! The stored format of the journal and the checkpoint. Every later release must read what is
//! written here: add variants and optional fields, and change nothing else.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{Check, Inventory, Mark, RollbackCause, Totals};
use crate::{
    config::RebootMode,
    drill::objects::{DesiredUpdate, Release},
};

pub const FORMAT: u32 = 2;

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Entry {
    pub seq: u64,
    pub at: Timestamp,
    /// The latest round that had started, or 0.
    pub round: u64,
    #[serde(flatten)]
    pub event: Event,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(tag = "event", rename_all = "camelCase", rename_all_fields = "camelCase")]
pub enum Event {
    RunStarted(Box<Header>),
    /// Stands for the rounds that are no longer kept.
    Pruned(Box<Totals>),
    Resumed {
        unobserved_since: Timestamp,
        from_checkpoint: bool,
    },
    /// The process lived on, and saw nothing: it was suspended, or else the wall clock jumped.
    Unobserved {
        since: Timestamp,
        clock_jump: bool,
    },
    /// The cluster has lost writes that it had acknowledged, as after a restore of etcd.
    WentBackwards {
        evidence: String,
    },
    Interrupted {
        signal: String,
    },
    Notice {
        message: String,
    },
    Paused {
        paused: bool,
    },
    Aborted,
    /// This process cannot go on, and leaves the run unfinished.
    GaveUp {
        why: String,
    },
    /// Another process took the lease. Only this copy of the journal stops here, and an end that it had not
    /// shared is void.
    Superseded {
        by: String,
    },
    /// Why the next round has not started.
    Idle {
        reason: IdleReason,
        message: String,
    },
    /// With the check that ended it between rounds, if one did.
    RunEnded {
        check: Option<Check>,
    },

    RoundStarted(Box<Plan>),
    /// For a round that was begun in format 1.
    InventoryTaken(Box<Inventory>),
    /// The inventory's earlier problem with this key is gone.
    Recovered {
        key: String,
    },
    /// A change that is shown beside the verdict, and not held against the drill.
    Noted {
        message: String,
    },
    /// The upgrade has removed it.
    OperatorDropped {
        name: String,
    },
    /// How far the API server's clock is ahead of the run's.
    ServerClock {
        ahead_seconds: i64,
    },
    /// Copied from the annotation, so it is recorded only for a request that took effect.
    Requested(Box<Mark>),
    /// `to` is the round's target, as the cluster resolved it.
    Accepted {
        to: Release,
    },
    RollbackDue {
        cause: RollbackCause,
    },
    Reached,
    PoolsDone,
    Settled,
    Checked(Check),
    RoundEnded,

    Progress(Progress),
    Component(Component),
    Node(NodeState),
    Waiting {
        on: String,
    },
    Refusal {
        words: Option<String>,
    },
    /// Why the cluster cannot be read, or nothing when it can again.
    Sight {
        problem: Option<String>,
    },
    /// What breaks the settle period, or nothing when an unbroken stretch begins.
    Health {
        problem: Option<String>,
        /// It is no ill health, only that we did not see.
        #[serde(default, skip_serializing_if = "is_default")]
        observer: bool,
    },
    /// How many pods the workload has shown that it can keep ready.
    ServingPods {
        workload: String,
        count: u32,
    },
    PoolNodesLeft {
        count: u32,
    },
    PodMix {
        workload: String,
        mix: PodMix,
    },

    /// `reason` is absent when the hold ends.
    Hold {
        reason: Option<String>,
        message: String,
    },
    /// Whether one of `reboots.during` is updating.
    Window {
        open: bool,
    },
    RebootRequested(Box<RebootIntent>),
    /// The machine-config operator took the node while our reboot was in flight.
    RebootContested,
    /// The reboot that was just recorded was never sent, so it does not count as one.
    RebootCalledOff {
        reason: String,
    },
    /// etcd's signals showed a member missing, so they are not older than the reboot.
    RebootSeenByEtcd,
    /// The node was seen to go down before the round's last leg had converged.
    RebootSeenInUpgrade,
    RebootWithdrawn {
        reason: String,
    },
    CommandEnded {
        status: String,
        output: String,
    },
    RebootEnded(RebootEnd),

    OutageBegan {
        probe: String,
        from: Timestamp,
        error: String,
        /// The trouble is on our side.
        #[serde(default)]
        observer: bool,
    },
    OutageEnded {
        probe: String,
        to: Timestamp,
        cause: Cause,
        /// The cause, should the reboot that `cause` blames turn out not to have acted.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        otherwise: Option<Cause>,
    },
    /// Stands for outages that a checkpoint had no room for.
    OutagesOmitted {
        probe: String,
        millis: u64,
    },
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Header {
    pub format: u32,
    pub tool_version: String,
    /// Unique to the run, and kept across resumes.
    pub uid: String,
    pub run_id: Option<String>,
    pub name: String,
    pub seed: u64,
    /// The scenario, if the cluster was simulated.
    pub simulated: Option<String>,
    pub cluster_id: String,
    pub server: String,
    pub settings: BTreeMap<String, String>,
    /// The command that repeats the run.
    pub command: String,
    pub probes: Vec<String>,
    /// `--round`.
    pub only_round: Option<u64>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum IdleReason {
    Pause,
    Paused,
    Window,
    Unfit,
}

/// All that is decided, and all that was true, before a round's first request.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Plan {
    pub number: u64,
    /// For workloads, `version` lists the images.
    pub from: Release,
    pub to: Release,
    pub rollback_at: Option<Trigger>,
    pub sweep: bool,
    /// Whether the hop is made in full after its rollback, because another follows.
    pub redo: bool,
    /// Each operator's operand versions, or each workload's images by container.
    pub baseline: BTreeMap<String, BTreeMap<String, String>>,
    /// Each workload's revision hash.
    pub revisions: BTreeMap<String, String>,
    /// The request that the ClusterVersion held.
    pub earlier: Option<DesiredUpdate>,
    /// Format 1 has this in place of an inventory.
    #[serde(default, skip_serializing_if = "is_default")]
    pub quorum: QuorumSignals,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub inventory: Option<Inventory>,
    /// A checkpoint may keep no earlier round, and the guard still needs these.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub past_reboots: Vec<PastReboot>,
}

/// A master's reboot that has its outcome, and that the guard must allow for a little longer.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct PastReboot {
    pub node: String,
    /// The boot that it may yet end. Absent when the node is back, and only etcd's signals may lag.
    pub boot_id: Option<String>,
    pub seconds_left: u64,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Trigger {
    Percent(u8),
    Component(String),
}

/// What this cluster was seen to have.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct QuorumSignals {
    pub voters: usize,
    pub etcd_status: bool,
    pub etcd_budget: bool,
    pub etcd_pods: usize,
}

/// Operators, or pods, that are on the round's target. It falls again during a rollback.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Progress {
    pub updated: u32,
    pub total: u32,
}

impl Progress {
    /// To one decimal.
    pub fn percent(self) -> f64 {
        (f64::from(self.updated) * 1000.0 / f64::from(self.total.max(1))).round() / 10.0
    }

    pub fn whole_percent(self) -> u64 {
        u64::from(self.updated) * 100 / u64::from(self.total.max(1))
    }
}

/// An operator or a workload.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Component {
    pub name: String,
    /// False for an operator outside the release, which is shown but neither counted nor judged.
    pub counted: bool,
    pub version: Option<String>,
    /// On the round's target, whichever way the cluster is going.
    pub updated: bool,
    /// At work on the current request.
    pub updating: bool,
    pub available: Option<bool>,
    pub degraded: Option<bool>,
    pub progressing: Option<bool>,
    pub message: String,
    /// Why it is not done with the current request.
    pub lag: Option<Lag>,
    /// When the cluster says that the condition behind `message` began.
    pub since: Option<Timestamp>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Lag {
    NotReported,
    /// The operands that are not at their expected version.
    Behind(Vec<String>),
    Unavailable,
    Degraded,
    Progressing,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct NodeState {
    pub name: String,
    pub ready: bool,
    /// Taken by the machine-config operator.
    pub updating: bool,
    pub boot_id: String,
}

/// Which pods of a `Recreate` Deployment run.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct PodMix {
    pub original: bool,
    pub updated: bool,
    pub any_ready: bool,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct RebootIntent {
    pub node: String,
    pub mode: RebootMode,
    pub voter: bool,
    pub boot_id: String,
    pub machine_id: String,
    pub machine_config: String,
    /// Of the Node. An older copy has an older boot ID, which proves nothing.
    pub based_on: String,
    /// Absent when `reboots.command` does it.
    pub pod: Option<String>,
    /// Masters that were already unhealthy, which five masters or `allowQuorumLoss` permit.
    pub already_down: Vec<String>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct RebootEnd {
    pub outcome: Outcome,
    pub boot_id_after: Option<String>,
    pub detail: String,
    /// Trouble on our side kept the node from view.
    #[serde(default, skip_serializing_if = "is_default")]
    pub observer: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Outcome {
    Confirmed,
    NotFired,
    NotRecovered,
}

/// The likely cause of an outage.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Cause {
    OurReboot(String),
    UpgradeReboot(String),
    Updating(String),
    /// Not counted against any budget.
    Observer,
    Unknown,
}
