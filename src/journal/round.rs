//! The state of a round, which is one hop and its rollback.

use std::collections::BTreeMap;
use std::fmt;
use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::annotation::{LegNumber, RequestAnnotation, RollbackCause, RollbackDetails};
use super::check::{CheckId, CheckResult, Verdict};
use super::direction::Direction;
use super::fault::{FaultOutcome, FaultRecord};
use super::history::{History, Timestamped, UnobservedPeriod};
use super::inventory::Inventory;
use super::observation::{ComponentStatus, NodeState, OldAndNewPods, OutageCause, Progress};
use super::plan::{RollbackTrigger, RoundPlan};
use super::program::ProgramRun;
use crate::common::time::between;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Phase {
    Idle,
    Requesting,
    Upgrading,
    RollingBack,
    /// In place of those two, in a drill of faults alone.
    InjectingFaults,
    Pools,
    #[serde(rename = "awaiting-reboot")]
    AwaitingFault,
    Settling,
    Concluding,
    Finished,
}

impl Phase {
    pub const ALL: [Self; 10] = {
        use Phase::*;
        [
            Idle,
            Requesting,
            Upgrading,
            RollingBack,
            InjectingFaults,
            Pools,
            AwaitingFault,
            Settling,
            Concluding,
            Finished,
        ]
    };
}

impl fmt::Display for Phase {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

/// One request, and how far the cluster got with it.
#[derive(Debug, Clone, Default)]
pub struct UpgradeLeg {
    pub request: RequestAnnotation,
    pub accepted: Option<Timestamp>,
    pub reached: Option<Timestamp>,
    pub pools_done: Option<Timestamp>,
    pub settled: Option<Timestamp>,
    pub rollback_due: Option<Timestamped<RollbackCause>>,
    pub refusal: Option<Timestamped<String>>,
    /// What interrupts the settle period. An inner `None` means healthy since that time.
    pub health: Option<Timestamped<Option<String>>>,
    /// The last problem that this process saw in the settle period, and when it ended.
    pub last_problem: Option<Timestamped<String>>,
    /// Whether the problem in `health` is only that we cannot observe the cluster.
    pub unseen: bool,
    pub pool_progress: Option<PoolProgress>,
    /// For a target that runs programs.
    pub program: Option<ProgramRun>,
    /// How the latest attempt that failed by itself ended.
    pub program_failure: Option<Timestamped<String>>,
}

/// Counts of the nodes that the pools have yet to update.
#[derive(Debug, Clone, Copy)]
pub struct PoolProgress {
    pub left: u32,
    pub most: u32,
    /// The lowest count since `most` was set. A count that goes up and down is not progress.
    pub fewest: u32,
    /// When `fewest` last fell.
    pub moved: Timestamp,
}

/// report.json shows a hold with these fields, in this order.
#[derive(Debug, Clone, Serialize)]
pub struct HoldPeriod {
    pub reason: String,
    pub message: String,
    pub from: Timestamp,
    pub to: Option<Timestamp>,
}

#[derive(Debug, Clone)]
pub struct Outage {
    pub probe: String,
    pub from: Timestamp,
    pub to: Option<Timestamp>,
    pub error: String,
    pub cause: OutageCause,
    /// The alternative cause, while `cause` blames a fault that has no outcome yet.
    pub otherwise: Option<OutageCause>,
}

impl Outage {
    /// Whether the outage counts against its probe's budget.
    pub fn is_counted(&self) -> bool {
        self.cause != OutageCause::Observer
    }
}

#[derive(Debug, Clone, Default)]
pub struct Round {
    /// `to` is filled in once the cluster has resolved it.
    pub plan: RoundPlan,
    pub started: Timestamp,
    pub ended: Option<Timestamp>,
    pub legs: Vec<UpgradeLeg>,
    /// When a check stopped the current leg.
    pub halted: Option<Timestamp>,
    pub aborted: Option<Timestamp>,
    /// No fault starts once this is set, and nothing unsets it.
    pub faults_over: bool,
    /// The worst result of each check.
    pub checks: Vec<CheckResult>,
    /// When each check first had its worst result, by its ID.
    pub check_times: BTreeMap<String, Timestamp>,
    pub check_baselines: Option<Timestamped<BTreeMap<String, Vec<String>>>>,
    pub checks_ended: bool,
    /// Whether a process has taken the round up from the checkpoint, so that no one folder saw all of it.
    pub left_its_folder: bool,
    /// Paths in the output folder.
    pub evidence: Vec<String>,
    /// The `reset` that followed the round.
    pub reset: Option<ProgramRun>,
    /// The kubeconfig's context that the drill had then.
    pub reset_context: Option<String>,
    pub phases: History<Phase>,
    pub progress: History<Progress>,
    pub components: BTreeMap<String, History<ComponentStatus>>,
    pub nodes: BTreeMap<String, History<NodeState>>,
    pub pod_mixes: BTreeMap<String, History<OldAndNewPods>>,
    pub waiting: Option<Timestamped<String>>,
    /// By the fault's name, since when something in its `during` has been under way.
    pub open_windows: BTreeMap<String, Timestamp>,
    pub holds: Vec<HoldPeriod>,
    pub faults: Vec<FaultRecord>,
    pub outages: Vec<Outage>,
    pub omitted_outages: BTreeMap<String, Duration>,
    pub gaps: Vec<UnobservedPeriod>,
    /// How many seconds the API server's clock is ahead.
    pub server_clock: History<i64>,
    pub serving_pods: BTreeMap<String, u32>,
    pub dropped_components: BTreeMap<String, Timestamp>,
    /// What is shown beside the verdict, and not held against the drill.
    pub notes: Vec<String>,
}

impl Round {
    pub fn new(plan: RoundPlan, at: Timestamp) -> Self {
        Self {
            notes: plan.inventory.iter().flat_map(Inventory::notes).collect(),
            plan,
            started: at,
            phases: vec![Timestamped { at, value: Phase::Requesting }],
            ..Self::default()
        }
    }

    pub fn leg(&self) -> Option<&UpgradeLeg> {
        self.legs.last()
    }

    /// The round's rollback leg and its details, once the rollback is requested.
    pub fn rollback(&self) -> Option<(&UpgradeLeg, &RollbackDetails)> {
        self.legs.iter().find_map(|leg| Some((leg, leg.request.rollback.as_ref()?)))
    }

    pub fn requested_percent(&self) -> Option<u8> {
        match self.plan.rollback_at {
            Some(RollbackTrigger::Percent(percent)) => Some(percent),
            _ => None,
        }
    }

    /// The highest progress, not counting a second upgrade after the rollback.
    pub fn peak(&self) -> Option<Progress> {
        let redo = self.legs.iter().find(|leg| leg.request.step == LegNumber::SECOND_UPGRADE);
        let before_redo = |at| redo.is_none_or(|leg| at < leg.request.requested_at);
        let seen = self.progress.iter().filter(|it| before_redo(it.at)).map(|it| it.value);
        let at_rollback = self.rollback().and_then(|(_, facts)| facts.progress);
        seen.chain(at_rollback).max_by(|a, b| a.percent().total_cmp(&b.percent()))
    }

    pub fn check(&self, kind: &CheckId) -> Option<&CheckResult> {
        self.checks.iter().find(|check| check.kind == *kind)
    }

    pub fn failed(&self, kind: &CheckId) -> bool {
        self.check(kind).is_some_and(|check| check.result == Verdict::Fail)
    }

    pub fn verdict(&self) -> Verdict {
        let worst = self.checks.iter().map(|it| it.result).max().unwrap_or(Verdict::Inconclusive);
        if self.ended.is_some() { worst } else { Verdict::Interrupted }
    }

    /// The check that explains the round's verdict, unless that is a pass.
    pub fn deciding_check(&self) -> Option<&CheckResult> {
        let verdict = self.verdict();
        super::deciding(&self.checks, verdict).filter(|_| verdict != Verdict::Pass)
    }

    pub fn fault_in_flight(&self) -> Option<&FaultRecord> {
        self.faults.last().filter(|fault| fault.end.is_none())
    }

    pub fn unrecovered_fault(&self) -> Option<&FaultRecord> {
        self.faults.iter().find(|fault| fault.outcome() == Some(FaultOutcome::NotRecovered))
    }

    pub fn faults_named(
        &self,
        name: &str,
    ) -> impl DoubleEndedIterator<Item = &FaultRecord> + Clone {
        self.faults.iter().filter(move |fault| fault.name == name)
    }

    /// Whether the cluster is where the round meant to leave it, whatever else failed.
    pub fn converged(&self) -> bool {
        self.unrecovered_fault().is_none() && !self.checks.iter().any(CheckResult::halts)
    }

    /// Whether someone else changed the target, or the cluster's state went backwards.
    pub fn was_interfered_with(&self) -> bool {
        self.failed(&CheckId::TargetKept) || self.failed(&CheckId::StateKept)
    }

    /// Whether the plan has no request after this leg, other than a second upgrade.
    pub fn is_last_leg(&self, leg: &UpgradeLeg) -> bool {
        leg.request.step > LegNumber::UPGRADE || self.plan.rollback_at.is_none()
    }

    /// Whether a failure or an unplanned rollback ended the round early.
    pub fn is_cut_short(&self) -> bool {
        let due = self.legs.iter().filter_map(|leg| Some(leg.rollback_due.as_ref()?.value));
        // A process that took over may know of the rollback only from the annotation.
        let requested = self.rollback().map(|(_, facts)| facts.cause);
        !self.converged() || due.chain(requested).any(|cause| cause != RollbackCause::Planned)
    }

    /// Whether the cluster accepted a request. If not, only the `Accepted` check is worth reporting.
    pub fn was_accepted(&self) -> bool {
        self.legs.iter().any(|leg| leg.accepted.is_some())
    }

    /// The total length of the round's gaps.
    pub fn unobserved(&self) -> Duration {
        let lengths = self.gaps.iter().map(|gap| between(gap.from, gap.to));
        lengths.fold(Duration::ZERO, Duration::saturating_add)
    }

    pub fn hold(&self) -> Option<&HoldPeriod> {
        self.holds.last().filter(|hold| hold.to.is_none())
    }

    pub fn outages_of(&self, probe: &str) -> impl DoubleEndedIterator<Item = &Outage> {
        self.outages.iter().filter(move |outage| outage.probe == probe)
    }

    pub fn open_outage(&self, probe: &str) -> Option<&Outage> {
        self.outages_of(probe).next_back().filter(|outage| outage.to.is_none())
    }

    /// The downtime that counts against the probe's budget. An open outage runs until `now`.
    pub fn downtime(&self, probe: &str, now: Timestamp) -> Duration {
        let omitted = self.omitted_outages.get(probe).copied().unwrap_or_default();
        let counted = self.outages_of(probe).filter(|outage| outage.is_counted());
        let lengths = counted.map(|outage| between(outage.from, outage.to.unwrap_or(now)));
        lengths.fold(omitted, Duration::saturating_add)
    }

    pub fn phase(&self) -> Phase {
        let in_flight = self.fault_in_flight().is_some();
        match self.leg() {
            _ if self.ended.is_some() => Phase::Idle,
            _ if self.halted.is_some() && in_flight => Phase::AwaitingFault,
            _ if self.halted.is_some() => Phase::Concluding,
            Some(leg) if leg.settled.is_some() => Phase::Concluding,
            Some(leg) if leg.pools_done.is_some() && in_flight => Phase::AwaitingFault,
            Some(leg) if leg.pools_done.is_some() => Phase::Settling,
            Some(leg) if leg.reached.is_some() => Phase::Pools,
            Some(_) if self.plan.faults_alone => Phase::InjectingFaults,
            Some(leg) if leg.request.direction == Direction::Rollback => Phase::RollingBack,
            Some(leg) if leg.accepted.is_some() => Phase::Upgrading,
            _ => Phase::Requesting,
        }
    }
}
