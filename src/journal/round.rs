//! The state of a round: its legs, its faults, the results of its checks, and what was seen meanwhile.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use jiff::Timestamp;
use serde::Serialize;

use super::{
    CheckId, CheckResult, ComponentStatus, Direction, FaultOutcome, FaultRecord, History,
    Inventory, Leg, LegNumber, NodeState, OldAndNewPods, OutageCause, Phase, PlannedLeg,
    ProgramRun, Progress, RequestAnnotation, RequestLeg, RollbackCause, RollbackDetails,
    RollbackTrigger, RoundPlan, SettlePeriod, Timestamped, UnobservedPeriod, Verdict,
    VersionsMoment, VersionsRecord, deciding_check,
};
use crate::common::time::between;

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
        self.cause != OutageCause::OurSide
    }
}

#[derive(Debug, Clone, Default)]
pub struct Round {
    /// `to` is filled in once the cluster has resolved it.
    pub plan: RoundPlan,
    pub started: Timestamp,
    pub ended: Option<Timestamp>,
    pub legs: Vec<Leg>,
    /// The next leg, while its request waits for a fault to take hold.
    pub fault_goes_first: Option<Timestamped<PlannedLeg>>,
    /// When a check stopped the current leg.
    pub halted: Option<Timestamp>,
    pub aborted: Option<Timestamp>,
    /// No fault starts once this is set, and nothing unsets it.
    pub faults_over: bool,
    /// The worst result of each check.
    pub checks: Vec<CheckResult>,
    /// When each check first had its worst result, by its ID.
    pub check_times: BTreeMap<String, Timestamp>,
    /// The checks that have had a result since the latest request.
    pub checks_of_leg: Vec<CheckId>,
    /// What each check noted before the first leg, by its ID.
    pub check_baselines: Option<Timestamped<BTreeMap<String, Vec<String>>>>,
    /// Whether the checks have given their results for the current leg.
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
    pub versions: BTreeMap<VersionsMoment, VersionsRecord>,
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
    /// What the checks have not looked at.
    pub not_checked: Vec<String>,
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

    pub fn phase(&self) -> Phase {
        let is_fault_in_flight = self.fault_in_flight().is_some();
        match self.legs.last() {
            _ if self.ended.is_some() => Phase::Idle,
            _ if self.halted.is_some() && is_fault_in_flight => Phase::AwaitingFault,
            _ if self.halted.is_some() => Phase::Concluding,
            _ if self.fault_goes_first.is_some() => Phase::AwaitingFault,
            None => Phase::Requesting,
            Some(leg) => leg.phase(is_fault_in_flight),
        }
    }

    /// The legs that asked the cluster for something, oldest first.
    pub fn request_legs(&self) -> impl DoubleEndedIterator<Item = &RequestLeg> + Clone {
        self.legs.iter().filter_map(Leg::as_request)
    }

    pub fn last_request_leg(&self) -> Option<&RequestLeg> {
        self.request_legs().next_back()
    }

    pub fn last_request(&self) -> Option<&RequestAnnotation> {
        self.last_request_leg().map(|leg| &leg.request)
    }

    /// Whether the latest request is a rollback or a withdrawal.
    pub fn is_going_back(&self) -> bool {
        self.last_request().is_some_and(|request| request.direction != Direction::Upgrade)
    }

    /// The leg that the plan has after the current one.
    pub fn next_planned_leg(&self) -> Option<PlannedLeg> {
        if self.last_request().is_some_and(|request| request.step >= LegNumber::RETRY) {
            return None;
        }
        let current = self.legs.last().map(Leg::role);
        self.plan.planned_legs().iter().copied().find(|planned| Some(*planned) > current)
    }

    pub fn is_in_hold(&self) -> bool {
        matches!(self.legs.last(), Some(Leg::Hold(_)))
    }

    /// `None` while no fault may start. They rest while the cluster settles for the checks.
    pub fn faults_allowed_since(&self) -> Option<Timestamp> {
        let since = self.legs.iter().fold(None, |since: Option<Timestamp>, leg| {
            let is_at_stop = leg.role() != PlannedLeg::Upgrade && leg.completed_at().is_some();
            since.or(leg.under_way_since()).filter(|_| !is_at_stop)
        });
        let first = self.fault_goes_first.as_ref().map(|leg| leg.at);
        first.or(since).filter(|_| !self.faults_over)
    }

    /// The settle period after the current leg, once that leg is over.
    pub fn settle_period(&self) -> Option<&SettlePeriod> {
        self.legs.last()?.settle_period()
    }

    pub fn has_settled(&self) -> bool {
        self.settle_period().is_some_and(|period| period.settled_at().is_some())
    }

    /// Whether the cluster was last asked to upgrade. If not, it has to be as it was before the round.
    pub fn is_last_leg_an_upgrade(&self) -> bool {
        self.last_request_leg().is_some_and(|leg| leg.request.direction == Direction::Upgrade)
    }

    pub fn rollback(&self) -> Option<(&RequestLeg, &RollbackDetails)> {
        self.request_legs().find_map(|leg| Some((leg, leg.request.rollback.as_ref()?)))
    }

    pub fn planned_percent(&self) -> Option<u8> {
        match self.plan.rollback_at {
            Some(RollbackTrigger::Percent(percent)) => Some(percent),
            _ => None,
        }
    }

    /// The highest progress, not counting a retry after the rollback.
    pub fn peak_progress(&self) -> Option<Progress> {
        let retry = self.request_legs().find(|leg| leg.request.step == LegNumber::RETRY);
        let before_retry = |at| retry.is_none_or(|leg| at < leg.request.requested_at);
        let seen = self.progress.iter().filter(|step| before_retry(step.at)).map(|step| step.value);
        let at_rollback = self.rollback().and_then(|(_, facts)| facts.progress);
        seen.chain(at_rollback).max_by(|a, b| a.percent().total_cmp(&b.percent()))
    }

    /// When the progress last changed, or `since` if that is later.
    pub fn last_progress_time(&self, since: Timestamp) -> Timestamp {
        self.progress.last().map_or(since, |step| step.at.max(since))
    }

    pub fn check(&self, kind: &CheckId) -> Option<&CheckResult> {
        self.checks.iter().find(|check| check.kind == *kind)
    }

    pub fn failed(&self, kind: &CheckId) -> bool {
        self.check(kind).is_some_and(|check| check.result == Verdict::Fail)
    }

    pub fn verdict(&self) -> Verdict {
        let worst =
            self.checks.iter().map(|check| check.result).max().unwrap_or(Verdict::Inconclusive);
        if self.ended.is_some() { worst } else { Verdict::Interrupted }
    }

    pub fn describe_failure(&self) -> Option<String> {
        let check = super::deciding_check(&self.checks, Verdict::Fail)?;
        Some(format!("round {} failed: {}", self.plan.number, check.message))
    }

    /// The check that explains the round's verdict, unless that is a pass.
    pub fn deciding_check(&self) -> Option<&CheckResult> {
        let verdict = self.verdict();
        deciding_check(&self.checks, verdict).filter(|_| verdict != Verdict::Pass)
    }

    pub fn fault_in_flight(&self) -> Option<&FaultRecord> {
        self.faults.last().filter(|fault| fault.end.is_none())
    }

    pub fn unrecovered_fault(&self) -> Option<&FaultRecord> {
        self.faults.iter().find(|fault| fault.outcome() == Some(FaultOutcome::NotRecovered))
    }

    pub fn nodes_hit_by_faults(&self) -> impl Iterator<Item = &str> {
        self.faults.iter().filter_map(|fault| fault.intent.hit_node())
    }

    pub fn faults_named(
        &self,
        name: &str,
    ) -> impl DoubleEndedIterator<Item = &FaultRecord> + Clone {
        self.faults.iter().filter(move |fault| fault.name == name)
    }

    /// Whether the cluster is where the round meant to leave it, whatever else failed.
    pub fn has_converged(&self) -> bool {
        self.unrecovered_fault().is_none() && !self.checks.iter().any(CheckResult::halts_leg)
    }

    /// Whether someone else changed the target, or the cluster's state went backwards.
    pub fn was_interfered_with(&self) -> bool {
        self.failed(&CheckId::TargetKept) || self.failed(&CheckId::StateKept)
    }

    /// Whether the plan has no request after this leg, other than a retry.
    pub fn is_last_leg(&self, leg: &RequestLeg) -> bool {
        leg.request.step > LegNumber::UPGRADE || self.plan.rollback_at.is_none()
    }

    /// Whether a failure or an unplanned rollback ended the round early.
    pub fn is_cut_short(&self) -> bool {
        let due = self.request_legs().filter_map(|leg| Some(leg.rollback_due.as_ref()?.value));
        // A process that took over may know of the rollback only from the annotation.
        let requested =
            self.request_legs().filter_map(|leg| Some(leg.request.rollback.as_ref()?.cause));
        !self.has_converged() || due.chain(requested).any(|cause| cause != RollbackCause::Planned)
    }

    /// Whether a leg got under way. If not, only the `Accepted` check is worth reporting.
    pub fn got_under_way(&self) -> bool {
        self.legs.iter().any(|leg| leg.under_way_since().is_some())
    }

    /// The total length of the round's gaps.
    pub fn unobserved_time(&self) -> Duration {
        let lengths = self.gaps.iter().map(|gap| between(gap.from, gap.to));
        lengths.fold(Duration::ZERO, Duration::saturating_add)
    }

    pub fn current_hold(&self) -> Option<&HoldPeriod> {
        self.holds.last().filter(|hold| hold.to.is_none())
    }

    pub fn outages_of(&self, probe: &str) -> impl DoubleEndedIterator<Item = &Outage> {
        self.outages.iter().filter(move |outage| outage.probe == probe)
    }

    pub fn last_outage(&self, probe: &str) -> Option<&Outage> {
        self.outages_of(probe).next_back()
    }

    pub fn probes_with_outages(&self) -> BTreeSet<&String> {
        self.outages.iter().map(|outage| &outage.probe).chain(self.omitted_outages.keys()).collect()
    }

    pub fn open_outage(&self, probe: &str) -> Option<&Outage> {
        self.last_outage(probe).filter(|outage| outage.to.is_none())
    }

    /// The downtime that counts against the probe's budget. An open outage runs until `now`.
    pub fn downtime(&self, probe: &str, now: Timestamp) -> Duration {
        let omitted = self.omitted_outages.get(probe).copied().unwrap_or_default();
        let counted = self.outages_of(probe).filter(|outage| outage.is_counted());
        let lengths = counted.map(|outage| between(outage.from, outage.to.unwrap_or(now)));
        lengths.fold(omitted, Duration::saturating_add)
    }
}
