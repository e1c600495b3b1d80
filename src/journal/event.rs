//! The events that the journal and the checkpoint store. Read `FORMAT` before changing them.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::inventory::InventoryUpdate;
use super::{
    CheckResult, ComponentStatus, FaultEvent, Inventory, LegNumber, NodeState, OldAndNewPods,
    OutageCause, PlannedLeg, ProcessIdentity, ProgramEnd, Progress, Release, RequestAnnotation,
    RollbackCause, RoundPlan, RoundSummary, RunHeader, RunTotals, RunningVersions,
    UnobservedPeriod, VersionsMoment, is_default,
};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(tag = "event", rename_all = "camelCase", rename_all_fields = "camelCase")]
pub enum Event {
    /// The first entry of every journal.
    RunStarted(Box<RunHeader>),
    /// Replaces the entries of the rounds that are no longer kept.
    Pruned(Box<RunTotals>),
    /// A row for each of those rounds. No checkpoint has it, since it grows.
    History { rounds: Vec<RoundSummary> },
    /// A new process took over the run, from its own journal or from the cluster's checkpoint.
    Resumed { unobserved_since: Timestamp, from_checkpoint: bool },
    /// The same process has a gap, because it was suspended or the wall clock jumped.
    Unobserved { since: Timestamp, clock_jump: bool },
    /// The cluster has lost writes that it had acknowledged, as after a restore of etcd.
    WentBackwards { evidence: String },
    /// A signal stopped this process. The run can be resumed.
    Interrupted { signal: String },
    /// A warning for the user that does not affect the verdict.
    Notice { message: String },
    /// The user paused or unpaused the drill.
    Paused { paused: bool },
    /// The user aborted the drill.
    Aborted,
    /// This process cannot go on, and leaves the run unfinished.
    GaveUp { why: String },
    /// Another process took the lease. The run goes on there, so an earlier `RunEnded` is void.
    Superseded { by: String },
    /// Why the next round has not started.
    Idle { reason: IdleReason, message: String },
    /// `check` is set if a check ended the run between rounds.
    RunEnded { check: Option<CheckResult> },
    /// The entries that follow belong to this round.
    RoundStarted(Box<RoundPlan>),
    /// Supplies the inventory of a round that was begun in format 1, which stored none.
    InventoryTaken(Box<Inventory>),
    /// The inventory's preexisting problem with this key is gone.
    Recovered { key: String },
    /// Nodes, or components of kube-system, have come, gone or recovered.
    InventoryChanged { changes: Vec<InventoryUpdate> },
    /// A change that is shown beside the verdict, and not held against the drill.
    Noted { message: String },
    /// What a check has not looked at, and why.
    NotChecked { what: String },
    /// The upgrade has removed this component.
    ComponentDropped { name: String },
    /// How far the API server's clock is ahead of the run's.
    ServerClock { ahead_seconds: i64 },
    /// The fault that is placed at the start of this leg may start. The leg's request waits for it.
    FaultGoesFirst { leg: PlannedLeg },
    /// Begins a leg. A write's is copied from the annotation, so only one that took effect has it.
    Requested(Box<RequestAnnotation>),
    /// The cluster accepted the request. `to` is the round's target, as the cluster resolved it.
    Accepted { to: Release },
    /// Something is seen to change for the current request. Hooks may have run for long by then.
    ChangeBegan,
    /// All that the request changes has changed.
    ChangeEnded,
    /// Begins the leg of faults alone.
    FaultsBegan,
    /// That leg's time is up, or it was cut short.
    FaultsEnded,
    /// Begins the stay on the new version.
    HoldBegan,
    /// Its time is up, and all that it was to do is done.
    HoldEnded,
    /// The leg's program has a process. It starts only once this entry is stored.
    ProgramStarted { leg: LegNumber, attempt: u32, process: ProcessIdentity },
    /// The leg's program has ended, or is out of reach.
    ProgramEnded { leg: LegNumber, attempt: u32, end: ProgramEnd },
    /// A rollback is to be requested next.
    RollbackDue { cause: RollbackCause },
    /// The cluster is at the version that the current leg asked for.
    Reached,
    /// No node pool has a node left to update.
    PoolsDone,
    /// The cluster stayed healthy for the whole settle period.
    Settled,
    /// One result of a check. The round keeps the worst result of each check.
    Checked(CheckResult),
    /// What each listed check noted before the upgrade. One that could not pass then has nothing here.
    ChecksBegan { baselines: BTreeMap<String, Vec<String>> },
    /// The listed checks have given their last results.
    ChecksEnded,
    /// The evidence of the latest round's failure is in these files of the output folder.
    EvidenceKept { files: Vec<String> },
    /// The round's verdict is now final.
    RoundEnded,
    /// `reset` has a process, after the latest round. It starts only once this entry is on the disk.
    ResetStarted { process: ProcessIdentity, context: Option<String> },
    /// `reset` has ended, or is out of reach.
    ResetEnded { end: ProgramEnd },
    /// The number of updated components or pods has changed.
    Progress(Progress),
    /// A component's status has changed.
    Component(ComponentStatus),
    /// What runs now. It replaces an earlier entry for the same moment.
    Versions { moment: VersionsMoment, running: RunningVersions },
    /// A node's state has changed.
    Node(NodeState),
    /// What the round is waiting for. `on` is empty when the wait ends.
    Waiting { on: String },
    /// Why the cluster objects to the request, or `None` when it no longer does.
    Refusal { words: Option<String> },
    /// Why the cluster cannot be read, or `None` when it can be read again.
    #[serde(rename = "sight")]
    Readability {
        problem: Option<String>,
        /// Whether the API answered 401 or 403.
        #[serde(default, skip_serializing_if = "is_default")]
        denied: bool,
    },
    /// What interrupts the settle period, or `None` when a healthy period begins.
    Health {
        problem: Option<String>,
        /// Whether the problem is only that we could not observe the cluster.
        #[serde(default, skip_serializing_if = "is_default")]
        observer: bool,
    },
    /// How many pods the workload has shown that it can keep ready.
    ServingPods { workload: String, count: u32 },
    /// How many nodes the pools have yet to update.
    PoolNodesLeft { count: u32 },
    /// Whether a workload runs old pods, new pods or both has changed.
    PodMix { workload: String, mix: OldAndNewPods },
    /// Why faults are on hold. `reason` is `None` when the hold ends.
    Hold { reason: Option<String>, message: String },
    /// A step in the life of the drill's fault of this name.
    Fault {
        name: String,
        #[serde(flatten)]
        step: FaultEvent,
    },
    /// A probe began to fail.
    OutageBegan {
        probe: String,
        from: Timestamp,
        error: String,
        /// Whether the failure is on our side, and not the cluster's.
        #[serde(default)]
        observer: bool,
    },
    /// The probe succeeds again.
    OutageEnded {
        probe: String,
        to: Timestamp,
        cause: OutageCause,
        /// The cause to use instead, if the fault that `cause` blames turns out not to have acted.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        otherwise: Option<OutageCause>,
    },
    /// The total length of the outages that a checkpoint had no room for.
    OutagesOmitted { probe: String, millis: u64 },
    /// An entry that only a later release knows is read as this. It is never stored.
    #[serde(other)]
    Unknown,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum IdleReason {
    #[serde(rename = "pause")]
    RepeatDelay,
    Paused,
    Window,
    Unfit,
}

impl Event {
    pub fn fault(name: &str, step: FaultEvent) -> Self {
        Self::Fault { name: name.to_owned(), step }
    }
    /// The gap that this event reports, if any. The gap ends `at` the time of the entry.
    pub fn unobserved_period(&self, at: Timestamp) -> Option<UnobservedPeriod> {
        let (since, clock_jump) = match *self {
            Self::Resumed { unobserved_since, .. } => (unobserved_since, false),
            Self::Unobserved { since, clock_jump } => (since, clock_jump),
            _ => return None,
        };
        Some(UnobservedPeriod { from: since.min(at), to: at, clock_jump })
    }
}
