//! One hop with its rollback, as the journal tells it.

use std::{collections::BTreeMap, fmt, time::Duration};

use jiff::Timestamp;

use super::*;
use crate::drill::time::between;

/// A value and when it was recorded.
#[derive(Debug, Clone, PartialEq)]
pub struct Since<T> {
    pub at: Timestamp,
    pub value: T,
}

/// Every value that something has had, oldest first.
pub type History<T> = Vec<Since<T>>;

pub fn latest<T>(history: &[Since<T>]) -> Option<&T> {
    history.last().map(|since| &since.value)
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Phase {
    Idle,
    Requesting,
    Upgrading,
    RollingBack,
    Pools,
    AwaitingReboot,
    Settling,
    Concluding,
    Finished,
}

impl Phase {
    pub const ALL: [Self; 9] = {
        use Phase::*;
        [
            Idle,
            Requesting,
            Upgrading,
            RollingBack,
            Pools,
            AwaitingReboot,
            Settling,
            Concluding,
            Finished,
        ]
    };
}

impl fmt::Display for Phase {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Idle => "idle",
            Self::Requesting => "requesting",
            Self::Upgrading => "upgrading",
            Self::RollingBack => "rolling-back",
            Self::Pools => "pools",
            Self::AwaitingReboot => "awaiting-reboot",
            Self::Settling => "settling",
            Self::Concluding => "concluding",
            Self::Finished => "finished",
        })
    }
}

/// One request, and how far the cluster got with it.
#[derive(Debug, Clone)]
pub struct Leg {
    pub mark: Mark,
    pub accepted: Option<Timestamp>,
    pub reached: Option<Timestamp>,
    pub pools_done: Option<Timestamp>,
    pub settled: Option<Timestamp>,
    pub rollback_due: Option<Since<RollbackCause>>,
    pub refusal: Option<Since<String>>,
    /// What breaks the settle period; an inner `None` is an unbroken stretch.
    pub health: Option<Since<Option<String>>>,
    /// The last ill health that this process saw in the settle period, and when it was last there.
    pub last_problem: Option<Since<String>>,
    /// Whether what breaks the settle period is only that we cannot see.
    pub unseen: bool,
    pub pool_progress: Option<PoolProgress>,
}

/// Counts of the nodes that the pools have yet to update.
#[derive(Debug, Clone, Copy)]
pub struct PoolProgress {
    pub left: u32,
    pub most: u32,
    /// The fewest since the `most`, and since when. A count that swings is no progress.
    pub fewest: u32,
    pub moved: Timestamp,
}

#[derive(Debug, Clone)]
pub struct Reboot {
    pub requested: Timestamp,
    pub intent: RebootIntent,
    pub contested: bool,
    pub seen_by_etcd: bool,
    /// It was seen to take effect before the round's last leg had converged.
    pub in_upgrade: bool,
    /// Nobody watched for part of the time from its request to its outcome.
    pub partly_unobserved: bool,
    pub withdrawn: Option<String>,
    /// The command's exit status and output.
    pub command: Option<(String, String)>,
    pub end: Option<Since<RebootEnd>>,
}

impl Reboot {
    pub fn outcome(&self) -> Option<Outcome> {
        self.end.as_ref().map(|end| end.value.outcome)
    }

    /// Whether it ended with the node still on its old boot.
    pub fn never_acted(&self) -> bool {
        let end = self.end.as_ref().map(|end| &end.value);
        end.is_some_and(|end| end.outcome == Outcome::NotFired && end.boot_id_after.is_none())
    }

    pub fn is_confirmed(&self) -> bool {
        self.outcome() == Some(Outcome::Confirmed)
    }

    /// From the request until the node was seen Ready with its new boot ID, if all of that was watched.
    pub fn recovery(&self) -> Option<Duration> {
        let end = self.end.as_ref().filter(|_| self.is_confirmed() && !self.partly_unobserved)?;
        Some(between(self.requested, end.at))
    }
}

#[derive(Debug, Clone)]
pub struct HoldSpan {
    pub from: Timestamp,
    pub to: Option<Timestamp>,
    pub reason: String,
    pub message: String,
}

#[derive(Debug, Clone)]
pub struct Outage {
    pub probe: String,
    pub from: Timestamp,
    pub to: Option<Timestamp>,
    pub error: String,
    pub cause: Cause,
    /// Set while the cause rests on a reboot that has no outcome yet.
    pub otherwise: Option<Cause>,
}

#[derive(Debug, Clone, Default)]
pub struct Round {
    /// `to` is filled in once the cluster has resolved it.
    pub plan: Plan,
    pub started: Timestamp,
    pub ended: Option<Timestamp>,
    pub legs: Vec<Leg>,
    /// When a check stopped the current leg.
    pub halted: Option<Timestamp>,
    pub aborted: Option<Timestamp>,
    /// No reboot starts once this is set, and nothing unsets it.
    pub faults_over: bool,
    /// One for each kind, with its worst result.
    pub checks: Vec<Check>,
    pub phases: History<Phase>,
    pub progress: History<Progress>,
    pub components: BTreeMap<String, History<Component>>,
    pub nodes: BTreeMap<String, History<NodeState>>,
    pub pod_mixes: BTreeMap<String, History<PodMix>>,
    pub waiting: Option<Since<String>>,
    pub window_opened: Option<Timestamp>,
    pub holds: Vec<HoldSpan>,
    pub reboots: Vec<Reboot>,
    pub outages: Vec<Outage>,
    pub omitted_outages: BTreeMap<String, Duration>,
    pub gaps: Vec<Gap>,
    /// How many seconds the API server's clock is ahead.
    pub server_clock: History<i64>,
    pub serving_pods: BTreeMap<String, u32>,
    pub dropped_operators: BTreeMap<String, Timestamp>,
    /// What is shown beside the verdict, and not held against the drill.
    pub notes: Vec<String>,
}

impl Round {
    pub fn new(plan: Plan, at: Timestamp) -> Self {
        Self {
            notes: plan.inventory.iter().flat_map(Inventory::notes).collect(),
            plan,
            started: at,
            phases: vec![Since { at, value: Phase::Requesting }],
            ..Self::default()
        }
    }

    pub fn leg(&self) -> Option<&Leg> {
        self.legs.last()
    }

    /// The round's own rollback, with the time that it was requested.
    pub fn rollback(&self) -> Option<(&Leg, &RollbackFacts)> {
        self.legs.iter().find_map(|leg| Some((leg, leg.mark.rollback.as_ref()?)))
    }

    pub fn requested_percent(&self) -> Option<u8> {
        match self.plan.rollback_at {
            Some(Trigger::Percent(percent)) => Some(percent),
            _ => None,
        }
    }

    /// The most that was updated before the hop, if ever, was made again in full.
    pub fn peak(&self) -> Option<Progress> {
        let redo = self.legs.iter().find(|leg| leg.mark.step == 3).map(|leg| leg.mark.requested_at);
        let seen = self
            .progress
            .iter()
            .filter(|seen| redo.is_none_or(|redo| seen.at < redo))
            .map(|seen| seen.value);
        let at_rollback = self.rollback().and_then(|(_, facts)| facts.progress);
        seen.chain(at_rollback).max_by(|a, b| a.percent().total_cmp(&b.percent()))
    }

    pub fn check(&self, kind: &CheckKind) -> Option<&Check> {
        self.checks.iter().find(|check| check.kind == *kind)
    }

    pub fn failed(&self, kind: &CheckKind) -> bool {
        self.check(kind).is_some_and(|check| check.result == Verdict::Fail)
    }

    pub fn verdict(&self) -> Verdict {
        match self.ended {
            None => Verdict::Interrupted,
            Some(_) => {
                self.checks.iter().map(|check| check.result).max().unwrap_or(Verdict::Inconclusive)
            }
        }
    }

    pub fn reboot_in_flight(&self) -> Option<&Reboot> {
        self.reboots.last().filter(|reboot| reboot.end.is_none())
    }

    pub fn lost_node(&self) -> Option<&Reboot> {
        self.reboots.iter().find(|reboot| reboot.outcome() == Some(Outcome::NotRecovered))
    }

    /// Whether the cluster is where the round meant to leave it, whatever else failed.
    pub fn converged(&self) -> bool {
        self.lost_node().is_none() && !self.checks.iter().any(Check::halts)
    }

    /// Whether something other than the drill has changed what it upgrades, or set the cluster back.
    pub fn was_interfered_with(&self) -> bool {
        self.failed(&CheckKind::TargetKept) || self.failed(&CheckKind::StateKept)
    }

    /// Whether no further request follows this leg in a round that goes as planned, a redo aside.
    pub fn is_last_leg(&self, leg: &Leg) -> bool {
        leg.mark.step > 1 || self.plan.rollback_at.is_none()
    }

    /// By a failure, or by a rollback that was not planned.
    pub fn is_cut_short(&self) -> bool {
        let due = self.legs.iter().filter_map(|leg| Some(leg.rollback_due.as_ref()?.value));
        // A successor may know of it from the annotation alone.
        let requested = self.rollback().map(|(_, facts)| facts.cause);
        !self.converged() || due.chain(requested).any(|cause| cause != RollbackCause::Planned)
    }

    pub fn hold(&self) -> Option<&HoldSpan> {
        self.holds.last().filter(|hold| hold.to.is_none())
    }

    pub fn open_outage(&self, probe: &str) -> Option<&Outage> {
        self.outages
            .iter()
            .rfind(|outage| outage.probe == probe)
            .filter(|outage| outage.to.is_none())
    }

    /// What counts against the probe's budget, with an open outage running until `now`.
    pub fn downtime(&self, probe: &str, now: Timestamp) -> Duration {
        let counted = self
            .outages
            .iter()
            .filter(|outage| outage.probe == probe && outage.cause != Cause::Observer);
        let spans = counted.map(|outage| between(outage.from, outage.to.unwrap_or(now)));
        spans
            .chain(self.omitted_outages.get(probe).copied())
            .fold(Duration::ZERO, Duration::saturating_add)
    }

    pub fn phase(&self) -> Phase {
        let Some(leg) = self.leg() else { return self.unless_over(Phase::Requesting) };
        self.unless_over(match leg {
            Leg { settled: Some(_), .. } => Phase::Concluding,
            Leg { pools_done: Some(_), .. } if self.reboot_in_flight().is_some() => {
                Phase::AwaitingReboot
            }
            Leg { pools_done: Some(_), .. } => Phase::Settling,
            Leg { reached: Some(_), .. } => Phase::Pools,
            _ if leg.mark.direction == Direction::Rollback => Phase::RollingBack,
            Leg { accepted: Some(_), .. } => Phase::Upgrading,
            _ => Phase::Requesting,
        })
    }

    fn unless_over(&self, phase: Phase) -> Phase {
        match (self.ended, self.halted) {
            (Some(_), _) => Phase::Idle,
            (None, Some(_)) if self.reboot_in_flight().is_some() => Phase::AwaitingReboot,
            (None, Some(_)) => Phase::Concluding,
            (None, None) => phase,
        }
    }
}
