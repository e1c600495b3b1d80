//! What a kind of fault has to tell the drill. A fault decides, and never acts.
//!
//! Its schedule, the guard, the record before the action, its checks and its reports are shared.

use std::sync::Arc;

use jiff::Timestamp;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::node_pod::{FaultOrder, NodePodSettings};
use super::schedule_settings::ScheduleSettings;
use crate::config::{Field, KeyError, KindSettings};
use crate::effect::Effect;
use crate::guard::Footprint;
use crate::objects::Permission;
use crate::platforms::PlatformApi;
use crate::random::RandomStreams;
use crate::snapshot::{Snapshot, Source};
use crate::state::{
    CheckId, CheckResult, Event, FaultEnd, FaultEvent, FaultRecord, Round, Run, Verdict,
};
use crate::targets::Target;

/// The fixed facts about one kind of fault.
pub struct FaultKind {
    /// What the journal and messages call one, such as `freeze`.
    pub name: &'static str,
    /// Its section of the drill file. It is also the plural in messages, report.json and metrics.
    pub key: &'static str,
    /// What the log says as one starts, such as `freezing`.
    pub ongoing: &'static str,
    /// Both come from its serde type: `read_fault::<T>` and `schema_of::<T>`.
    pub read: fn(&Field) -> Result<Arc<dyn Fault>, KeyError>,
    pub schema: fn() -> Value,
    /// Every value that `Fault::mode` can return.
    pub modes: &'static [&'static str],
    /// What proves that it acted and that the node came back.
    pub proof: &'static str,
    /// The ID and the JUnit name of the check that one was proven, and of the check that nodes came back.
    pub proven_check: (&'static str, &'static str),
    pub recovered_check: (&'static str, &'static str),
    /// The `reason` of the Kubernetes Event that is posted for each.
    pub event_reason: &'static str,
}

/// The type that implements this holds the keys that the fault adds to `ScheduleSettings`.
pub trait Fault: KindSettings {
    /// Applies the rules that span its keys. `section` is where they were read from.
    fn validate(&self, _section: &Field) -> Result<(), KeyError> {
        Ok(())
    }

    fn mechanism(&self) -> FaultMechanism<'_>;

    /// The modes that the drill asks for, for the plan that the user agrees to.
    fn describe(&self) -> String;

    /// The mode of the round's fault with this index.
    fn mode(&self, random: RandomStreams, index: usize) -> &'static str;

    fn footprint(&self, mode: &str) -> Footprint;

    /// What starts it. The supervisor asks for this after the guard has agreed, and carries it
    /// out only once the intent is stored.
    fn effect(&self, order: FaultOrder) -> Effect;

    /// Whether the cluster shows that it has acted, even if the node is back already.
    fn has_acted(&self, record: &FaultRecord, snapshot: &Snapshot) -> bool;

    /// What has come of the fault that is in flight.
    fn status(&self, in_flight: FaultInFlight) -> FaultDecision;
}

pub fn read_fault<T: Fault + DeserializeOwned>(
    section: &Field,
) -> Result<Arc<dyn Fault>, KeyError> {
    let fault: T = section.read()?;
    fault.validate(section)?;
    Ok(Arc::new(fault))
}

/// How a fault reaches its node. Its permissions, its preflight and its clean-up follow from this.
#[derive(Clone, Copy)]
pub enum FaultMechanism<'a> {
    NodePod(NodePodSettings<'a>),
    /// A program of the user's, on this machine.
    Program(&'a str),
}

#[derive(Clone, Copy)]
pub struct FaultInFlight<'a> {
    pub record: &'a FaultRecord,
    pub schedule: &'a ScheduleSettings,
    pub run: &'a Run,
    pub round: &'a Round,
    pub snapshot: &'a Snapshot,
    pub now: Timestamp,
}

#[derive(Debug, Clone, PartialEq)]
pub enum FaultDecision {
    Ended(FaultEnd),
    /// Read the cluster, and ask again.
    Verify,
    Wait(Timestamp),
}

/// A fault that a drill has.
#[derive(Clone)]
pub struct ConfiguredFault {
    pub kind: &'static FaultKind,
    pub schedule: ScheduleSettings,
    pub action: Arc<dyn Fault>,
}

impl ConfiguredFault {
    pub fn read(
        kind: &'static FaultKind,
        section: &Field,
        target: &dyn Target,
    ) -> Result<Self, KeyError> {
        let schedule = ScheduleSettings::read(section, target)?;
        Ok(Self { kind, schedule, action: (kind.read)(section)? })
    }

    pub fn node_pod(&self) -> Option<NodePodSettings<'_>> {
        match self.action.mechanism() {
            FaultMechanism::NodePod(pod) => Some(pod),
            FaultMechanism::Program(_) => None,
        }
    }

    pub fn pod_source(&self) -> Option<Source> {
        self.node_pod().map(|pod| Source::fault_pods(pod.namespace))
    }

    /// What is watched for it. A node that it has hit is followed by name once no selector matches it.
    pub fn sources(&self, round: Option<&Round>, known: &Snapshot) -> Vec<Source> {
        let records = round.into_iter().flat_map(|it| it.faults_of(self.kind.name));
        let hit = records.map(|it| it.intent.node.as_str());
        let unlisted = hit.filter(|node| !known.lists_node(node)).map(Source::node);
        let candidates = self.schedule.candidate_source();
        candidates.into_iter().chain(self.pod_source()).chain(unlisted).collect()
    }

    pub fn permissions(&self, platform: Option<&dyn PlatformApi>) -> Vec<Permission> {
        let mut needed = vec![Permission::to(&["list"], Source::node_lease("").collection)];
        needed.extend(self.node_pod().into_iter().flat_map(|it| it.permissions(platform)));
        needed
    }

    pub fn event(&self, step: FaultEvent) -> Event {
        Event::fault(self.kind.name, step)
    }

    /// The result of its `proven_check` or its `recovered_check`.
    pub fn check((id, name): (&str, &str), result: Verdict, message: String) -> CheckResult {
        CheckResult::new(CheckId::Named(id.to_owned()), name, result, message)
    }
}

/// The fault that this record is of.
pub fn fault_of<'a>(
    faults: &'a [ConfiguredFault],
    record: &FaultRecord,
) -> Option<&'a ConfiguredFault> {
    faults.iter().find(|fault| fault.kind.name == record.kind)
}
