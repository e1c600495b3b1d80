//! What a kind of fault has to tell the drill. A fault decides, and never acts.
//!
//! Its schedule, the guard, the record before the action, its checks and its reports are shared.

use std::sync::Arc;

use jiff::Timestamp;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::node_pod::{FaultStartOrder, NodePodSettings};
use super::{FaultPrograms, FaultTimingSettings, VictimSelector};
use crate::cluster::effect::{Effect, FaultProgramRole, Write};
use crate::cluster::objects::Permission;
use crate::cluster::snapshot::{Snapshot, Source};
use crate::common::random::RandomStreams;
use crate::config::{DurationRange, Field, KeyError, KindSettings};
use crate::health::guard::Footprint;
use crate::journal::deadline::DeadlineStatus;
use crate::journal::{
    FaultEnd, FaultEvent, FaultOutcome, FaultRecord, ProgramEnd, ProgramOutcome, Round, Run,
    deadline,
};

/// The fixed facts about one kind of fault.
pub struct FaultKind {
    /// What the drill file, the journal and messages call it, such as `freeze`.
    pub name: &'static str,
    /// What the log says as one starts, such as `freezing`.
    pub ongoing: &'static str,
    /// Both come from its serde type: `read_fault::<T>` and `schema_of::<T>`.
    pub read: fn(&Field) -> Result<Arc<dyn Fault>, KeyError>,
    pub schema: fn() -> Value,
    /// What proves that it acted.
    pub proof: &'static str,
    /// The modes that a schedule may choose among. It is empty if the mode follows from the fault's keys.
    pub modes: &'static [&'static str],
}

/// The type that implements this holds the keys that the fault adds to `FaultTimingSettings`.
pub trait Fault: KindSettings {
    /// Applies the rules that span its keys. `section` is where they were read from.
    fn validate(&self, _section: &Field) -> Result<(), KeyError> {
        Ok(())
    }

    fn victim_selector(&self) -> VictimSelector;

    fn target_key(&self) -> &'static str {
        "target"
    }

    /// The `reason` of the Kubernetes Event that is posted for each.
    fn event_reason(&self) -> &'static str {
        "FaultInjected"
    }

    fn mechanism(&self) -> FaultMechanism<'_>;

    /// What it does, for the plan that the user agrees to.
    fn describe(&self) -> String;

    /// What sets the round's fault with this index apart from others of its kind, if anything.
    fn choose_mode(&self, _random: RandomStreams, _index: usize) -> &'static str {
        ""
    }

    /// For a fault that holds for a time.
    fn duration(&self) -> Option<DurationRange> {
        None
    }

    fn footprint(&self, mode: &str) -> Footprint;

    /// What `decide_next_step` needs besides the nodes, the control plane's pods and the fault's own pod.
    fn sources(&self) -> Vec<Source> {
        Vec::new()
    }

    /// What it needs besides the rights to find its victim and to run its pod.
    fn permissions(&self) -> Vec<Permission> {
        Vec::new()
    }

    /// The modes that it may choose, if it has any.
    fn possible_modes(&self) -> Vec<&'static str> {
        vec![self.choose_mode(RandomStreams { seed: 0, round: 0 }, 0)]
    }

    /// Whether its proof needs the node's lease to be read while it holds.
    fn stops_the_node_lease(&self) -> bool {
        false
    }

    /// What starts it. The supervisor asks for this after the guard has agreed, and carries it
    /// out only once the intent is stored.
    fn start_effect(&self, order: FaultStartOrder) -> Effect;

    /// Whether `decide_next_step` records `Acted`. If not, only its effects on the cluster show when it acted.
    fn reports_its_start(&self) -> bool {
        true
    }

    /// Whether the cluster shows that it has acted, before `decide_next_step` can say so.
    fn has_acted(&self, _record: &FaultRecord, _snapshot: &Snapshot) -> bool {
        false
    }

    /// Whether the cluster shows it in effect at this moment. One that reports when it held need not say.
    fn is_in_effect(&self, _record: &FaultRecord, _round: &Round, _snapshot: &Snapshot) -> bool {
        false
    }

    /// The next thing to do about the fault that is in flight.
    fn decide_next_step(&self, in_flight: FaultInFlight) -> FaultDecision;
}

pub fn read_fault<T: Fault + DeserializeOwned>(
    section: &Field,
) -> Result<Arc<dyn Fault>, KeyError> {
    let fault: T = section.read()?;
    fault.validate(section)?;
    Ok(Arc::new(fault))
}

/// How a fault acts. Its permissions, its preflight and its clean-up follow from this.
#[derive(Clone, Copy)]
pub enum FaultMechanism<'a> {
    NodePod(NodePodSettings<'a>),
    /// A program of the user's, on this machine, whose effect needs no undoing.
    Program(&'a str),
    /// Programs of the user's, one of which is owed once another may have started.
    Programs(FaultPrograms<'a>),
    /// One write, which cannot be taken back.
    ApiWrite,
}

#[derive(Clone, Copy)]
pub struct FaultInFlight<'a> {
    pub record: &'a FaultRecord,
    /// Where the drill file has the fault.
    pub path: &'a str,
    pub schedule: &'a FaultTimingSettings,
    pub run: &'a Run,
    pub round: &'a Round,
    pub snapshot: &'a Snapshot,
    pub programs: &'a ProgramAnswers,
    pub now: Timestamp,
}

/// The latest runs, by this process, of the programs of the fault in flight.
#[derive(Debug, Default)]
pub struct ProgramAnswers {
    pub heal: Option<ProgramAnswer>,
    /// Only one that began after the latest `heal`.
    pub proof: Option<ProgramAnswer>,
    /// When `proof` was last true.
    pub last_seen: Option<Timestamp>,
    /// When `proof` was false again, with no `heal` before that.
    pub ended_by_itself: Option<Timestamp>,
}

impl ProgramAnswers {
    pub fn add(&mut self, role: FaultProgramRole, answer: ProgramAnswer) {
        if role == FaultProgramRole::Heal {
            self.heal = Some(answer);
            self.proof = None;
            return;
        }
        match answer.end.outcome {
            ProgramOutcome::Succeeded if self.ended_by_itself.is_none() => {
                self.last_seen = Some(answer.ended)
            }
            ProgramOutcome::Failed if self.heal.is_none() && self.last_seen.is_some() => {
                self.ended_by_itself = Some(answer.ended)
            }
            _ => {}
        }
        self.proof = Some(answer);
    }
}

#[derive(Debug)]
pub struct ProgramAnswer {
    pub began: Timestamp,
    pub ended: Timestamp,
    pub end: ProgramEnd,
}

#[derive(Debug, Clone, PartialEq)]
pub enum FaultDecision {
    Record(FaultEvent),
    Write(Box<Write>),
    Run(FaultProgramRole),
    /// Run `proof`, and give it up at this time, or when the fault is to end early.
    Watch(Timestamp),
    /// Read the cluster, and ask again.
    Verify,
    Wait(Timestamp),
}

impl FaultDecision {
    pub fn ended(outcome: FaultOutcome, detail: impl Into<String>) -> Self {
        Self::Record(FaultEvent::Ended(FaultEnd::new(outcome, detail)))
    }
}

impl FaultInFlight<'_> {
    /// Waits for `limit`, reads the cluster once it has passed, and only then decides by `passed`.
    pub fn after_deadline(
        self,
        limit: Timestamp,
        passed: impl FnOnce() -> FaultDecision,
    ) -> FaultDecision {
        match deadline::deadline_status(limit, self.run, self.snapshot, self.now) {
            DeadlineStatus::Ahead(until) => FaultDecision::Wait(until),
            DeadlineStatus::Unverified => FaultDecision::Verify,
            DeadlineStatus::Passed => passed(),
            DeadlineStatus::Unreadable { why, ours } => {
                let detail = format!("it was never seen again: {why}");
                let end = FaultEnd::new(FaultOutcome::NotRecovered, detail);
                FaultDecision::Record(FaultEvent::Ended(FaultEnd { observer: ours, ..end }))
            }
        }
    }
}
