//! What the journal records of a fault, whatever its kind.

use std::collections::BTreeSet;
use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;
use strum::Display;

use super::{PlannedLeg, ProcessIdentity, SchedulePoint, Timestamped, Verdict, is_default};
use crate::common::time::{between, format_time};

/// One step in the life of a fault. All but `Window` and `Requested` refer to the latest fault.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(tag = "step", rename_all = "camelCase")]
pub enum FaultEvent {
    /// Whether something that the fault's `during` names is under way.
    Window { open: bool },
    /// Recorded before the fault is sent.
    Requested(Box<FaultIntent>),
    /// The platform began to update the node while our fault was in flight.
    Contested,
    /// The fault was recorded but never sent, so it does not count.
    CalledOff { reason: String },
    /// The platform reported an etcd member as down, so its reports are newer than the fault.
    SeenByEtcd,
    /// The cluster shows that the fault has acted.
    TookHold,
    /// The fault was seen in effect at a moment of the current leg at which faults count.
    SeenInUpgrade,
    /// We tried to stop the fault after it was sent. It may act all the same.
    Withdrawn { reason: String },
    /// The program that causes the fault has ended. Since format 3, `status` quotes what it printed.
    CommandEnded {
        status: String,
        #[serde(default, skip_serializing_if = "is_default")]
        output: String,
    },
    /// The fault was in effect at this time.
    Acted { time: Timestamp },
    /// The node's lease was not renewed for at least this long.
    LeaseStoodStill { seconds: u64 },
    /// The fault is over. Its node may not have recovered yet.
    Healed(FaultHealing),
    /// The node's kubelet has renewed its lease since the fault was over.
    Heartbeat,
    /// The fault has its outcome, and is no longer in flight.
    Ended(FaultEnd),
}

/// A fault that is about to start, with its node as it was read just before.
#[skip_serializing_none]
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct FaultIntent {
    #[serde(rename = "faultKind")]
    pub kind: String,
    pub node: String,
    pub mode: String,
    /// Whether the fault takes down a part of the control plane.
    #[serde(rename = "voter")]
    pub hits_control_plane: bool,
    /// Whether the node has joined the cluster during the round.
    #[serde(default, skip_serializing_if = "is_default")]
    pub is_new_node: bool,
    pub boot_id: String,
    pub machine_id: String,
    /// The configuration that the platform had given the node.
    #[serde(rename = "machineConfig")]
    pub node_config: String,
    /// The Node's resource version. An older copy of the Node proves nothing.
    pub based_on: String,
    /// The IDs of the containers in which etcd and the API server ran on the node. After a reboot, a
    /// pod that still shows one of them has not been reported on yet.
    #[serde(default, skip_serializing_if = "is_default")]
    pub containers: Vec<String>,
    /// The name of the pod that causes the fault, if a pod does.
    pub pod: Option<String>,
    /// The masters that were already unhealthy, which five masters or `allowQuorumLoss` permit.
    pub already_down: Vec<String>,
    /// How long it is to hold.
    pub seconds: Option<u64>,
    /// The latest time at which its node ends it, by the API server's clock.
    pub ends_by: Option<Timestamp>,
    /// The node that led just before, for a fault that was aimed by that.
    pub leader: Option<String>,
    /// What that node was, such as `etcd's leader`.
    pub leader_role: Option<String>,
    /// Set if the fault hits only this pod, and not its node.
    pub victim: Option<VictimPod>,
    /// The name of the program that is owed from now on. It is shown, and never run: only the drill file
    /// says what is run.
    pub heal: Option<String>,
    /// Of the program that causes it.
    pub process: Option<ProcessIdentity>,
    /// Where the round stood. It is stored because a checkpoint keeps no progress.
    pub point: Option<SchedulePoint>,
    /// In a replay, its index in the schedule.
    pub scheduled: Option<usize>,
}

impl FaultIntent {
    pub fn duration(&self) -> Duration {
        Duration::from_secs(self.seconds.unwrap_or(0).min(u32::MAX.into()))
    }

    pub fn hit_node(&self) -> Option<&str> {
        self.victim.is_none().then_some(&self.node)
    }

    /// The node or the pod, for messages.
    pub fn victim_name(&self) -> String {
        self.victim
            .as_ref()
            .map_or_else(|| self.node.clone(), |pod| format!("pod {}/{}", pod.namespace, pod.name))
    }
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct VictimPod {
    pub namespace: String,
    pub name: String,
    pub uid: String,
    /// The name of its controller, and of the workload that this belongs to.
    pub owner: String,
    pub workload: String,
    /// By the API server's clock. A replacement is no older.
    pub chosen: Timestamp,
    /// The ID of its main container.
    #[serde(default, skip_serializing_if = "is_default")]
    pub container: String,
    /// Whether it was chosen for being of the new version.
    #[serde(default, skip_serializing_if = "is_default")]
    pub updated: bool,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct FaultHealing {
    pub time: Timestamp,
    /// Whether the fault is proven to have acted. `detail` says by what, or why not.
    pub proven: bool,
    pub detail: String,
    /// When the fault was last seen in effect, for one that holds for a time.
    #[serde(rename = "lastSeen", default, skip_serializing_if = "is_default")]
    pub last_seen: Option<Timestamp>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct FaultEnd {
    pub outcome: FaultOutcome,
    /// The node's boot ID afterwards, if the node was seen to have started again.
    pub boot_id_after: Option<String>,
    pub detail: String,
    /// Whether a problem on our side kept us from observing the node.
    #[serde(default, skip_serializing_if = "is_default")]
    pub observer: bool,
    /// The node that leads by now, for a fault that was aimed by that, if it could be asked.
    #[serde(default, skip_serializing_if = "is_default")]
    pub leader: Option<String>,
}

impl FaultEnd {
    pub fn new(outcome: FaultOutcome, detail: impl Into<String>) -> Self {
        Self { outcome, boot_id_after: None, detail: detail.into(), observer: false, leader: None }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, Display)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum FaultOutcome {
    Confirmed,
    NotFired,
    NotRecovered,
}

impl FaultOutcome {
    pub const ALL: [Self; 3] = [Self::Confirmed, Self::NotFired, Self::NotRecovered];

    /// The best verdict that a round can have if all of its faults have this outcome.
    pub fn verdict(self) -> Verdict {
        match self {
            Self::Confirmed => Verdict::Pass,
            Self::NotFired => Verdict::Inconclusive,
            Self::NotRecovered => Verdict::Fail,
        }
    }
}

/// A control-plane fault that has ended, but that the guard must still count for `seconds_left`.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct LingeringFault {
    pub node: String,
    /// The boot in which the fault may still act, or `None` if only etcd's reports may still lag.
    pub boot_id: Option<String>,
    pub seconds_left: u64,
}

/// The state of one fault, built from its events.
#[derive(Debug, Clone, Default)]
pub struct FaultRecord {
    /// The drill's name for the fault.
    pub name: String,
    pub requested: Timestamp,
    pub intent: FaultIntent,
    pub contested: bool,
    pub seen_by_etcd: bool,
    pub took_hold: bool,
    /// The legs in which it was seen in effect at a moment that counts. `Round::legs_hit_by` has them all.
    pub seen_in: BTreeSet<PlannedLeg>,
    /// Whether part of the time from the request to the outcome was unobserved.
    pub partly_unobserved: bool,
    pub withdrawn: Option<String>,
    /// How the program that causes it ended.
    pub command_status: Option<String>,
    pub acted: Option<Timestamp>,
    pub lease_stood_still: Option<u64>,
    pub healed: Option<Timestamped<FaultHealing>>,
    pub heartbeat: Option<Timestamp>,
    pub end: Option<Timestamped<FaultEnd>>,
}

impl FaultRecord {
    /// Whether `inject` may have run, and nobody has seen its effect undone.
    pub fn owes_a_heal(&self) -> bool {
        self.intent.heal.is_some() && self.healed.is_none()
    }

    /// What someone who stops the drill now has to know of it.
    pub fn describe_stop_risk(&self) -> Option<String> {
        let Self { name, intent: FaultIntent { node, .. }, .. } = self;
        if let Some(heal) = self.intent.heal.as_ref().filter(|_| self.owes_a_heal()) {
            return Some(format!(
                "fault {name} on {node} cannot expire, and its `heal` ({heal}) is still owed"
            ));
        }
        let ends_by =
            self.intent.ends_by.filter(|_| self.healed.is_none() && self.end.is_none())?;
        let ends_by = format_time(ends_by);
        Some(format!(
            "fault {name} on {node} ends early if its node can be reached, and otherwise expires by {ends_by}"
        ))
    }

    pub fn ended_at(&self) -> Option<Timestamp> {
        self.end.as_ref().map(|end| end.at)
    }

    pub fn outcome(&self) -> Option<FaultOutcome> {
        self.end.as_ref().map(|end| end.value.outcome)
    }

    /// Whether the fault has ended without any effect on the node.
    pub fn never_acted(&self) -> bool {
        let end = self.end.as_ref().map(|end| &end.value);
        end.is_some_and(|end| end.outcome == FaultOutcome::NotFired && end.boot_id_after.is_none())
            && self.acted.is_none()
    }

    /// For how long it was seen to be in effect.
    pub fn time_in_effect(&self) -> Option<Duration> {
        self.intent.seconds?;
        Some(between(self.acted?, self.healed.as_ref()?.value.last_seen?))
    }

    pub fn is_confirmed(&self) -> bool {
        self.outcome() == Some(FaultOutcome::Confirmed)
    }

    /// The time until what was hit was seen to be back, if all of it was watched. It counts from the end of
    /// a fault that holds for a time, and otherwise from the request.
    pub fn recovery_time(&self) -> Option<Duration> {
        let end = self.end.as_ref().filter(|_| self.is_confirmed() && !self.partly_unobserved)?;
        let healed = self.healed.as_ref().filter(|_| self.intent.seconds.is_some());
        Some(between(healed.map_or(self.requested, |healed| healed.value.time), end.at))
    }
}
