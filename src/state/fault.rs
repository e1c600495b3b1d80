//! What the journal records of a fault, whatever its kind.

use std::fmt;
use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::check::Verdict;
use super::format::is_default;
use super::history::Timestamped;
use crate::time::between;

/// One step in the life of a fault. All but `Window` and `Requested` refer to the latest fault.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(tag = "step", rename_all = "camelCase")]
pub enum FaultEvent {
    /// Whether one of the components in the fault's `during` is updating.
    Window { open: bool },
    /// Recorded before the fault is sent.
    Requested(Box<FaultIntent>),
    /// The platform began to update the node while our fault was in flight.
    Contested,
    /// The fault was recorded but never sent, so it does not count.
    CalledOff { reason: String },
    /// The platform reported an etcd member as down, so its reports are newer than the fault.
    SeenByEtcd,
    /// The fault was seen to act before the round's last leg had converged.
    SeenInUpgrade,
    /// We tried to stop the fault after it was sent. It may act all the same.
    Withdrawn { reason: String },
    /// The program that causes the fault has ended.
    CommandEnded { status: String, output: String },
    /// The fault has its outcome, and is no longer in flight.
    Ended(FaultEnd),
}

/// A fault that is about to start, with its node as it was read just before.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct FaultIntent {
    pub node: String,
    pub mode: String,
    /// Whether the fault takes down a part of the control plane.
    #[serde(rename = "voter")]
    pub hits_control_plane: bool,
    pub boot_id: String,
    pub machine_id: String,
    /// The configuration that the platform had given the node.
    #[serde(rename = "machineConfig")]
    pub node_config: String,
    /// The Node's resource version. An older copy of the Node proves nothing.
    pub based_on: String,
    /// The name of the pod that causes the fault, if a pod does.
    pub pod: Option<String>,
    /// The masters that were already unhealthy, which five masters or `allowQuorumLoss` permit.
    pub already_down: Vec<String>,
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
}

impl FaultEnd {
    pub fn new(outcome: FaultOutcome, detail: impl Into<String>) -> Self {
        Self { outcome, boot_id_after: None, detail: detail.into(), observer: false }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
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

impl fmt::Display for FaultOutcome {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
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
    pub kind: String,
    pub requested: Timestamp,
    pub intent: FaultIntent,
    pub contested: bool,
    pub seen_by_etcd: bool,
    /// Whether the fault was seen to act before the round's last leg had converged.
    pub in_upgrade: bool,
    /// Whether part of the time from the request to the outcome was unobserved.
    pub partly_unobserved: bool,
    pub withdrawn: Option<String>,
    pub end: Option<Timestamped<FaultEnd>>,
}

impl FaultRecord {
    pub fn outcome(&self) -> Option<FaultOutcome> {
        self.end.as_ref().map(|end| end.value.outcome)
    }

    /// Whether the fault has ended without any effect on the node.
    pub fn never_acted(&self) -> bool {
        let end = self.end.as_ref().map(|end| &end.value);
        end.is_some_and(|end| end.outcome == FaultOutcome::NotFired && end.boot_id_after.is_none())
    }

    pub fn is_confirmed(&self) -> bool {
        self.outcome() == Some(FaultOutcome::Confirmed)
    }

    /// The time from the request until the node was seen to be back, if all of it was watched.
    pub fn recovery(&self) -> Option<Duration> {
        let end = self.end.as_ref().filter(|_| self.is_confirmed() && !self.partly_unobserved)?;
        Some(between(self.requested, end.at))
    }
}
