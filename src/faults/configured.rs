//! A fault that a drill has: its kind, its name and its keys, and what follows from them.

use std::sync::Arc;
use std::time::Duration;

use super::fault::{Fault, FaultKind, FaultMechanism, LIST_KEY};
use super::node_command::FaultPrograms;
use super::node_pod::NodePodSettings;
use super::schedule_settings::ScheduleSettings;
use super::target::FaultTarget;
use crate::cluster::objects::Permission;
use crate::cluster::snapshot::{Snapshot, Source};
use crate::config::{DrillSettings, Field, KeyError};
use crate::journal::{CheckId, CheckResult, Event, FaultEvent, FaultRecord, Round, Verdict};
use crate::platforms::PlatformApi;
use crate::targets::Target;

pub const MAX_DURATION: Duration = Duration::from_hours(24);

#[derive(Clone)]
pub struct ConfiguredFault {
    pub kind: &'static FaultKind,
    /// Unique in the drill.
    pub name: String,
    pub schedule: ScheduleSettings,
    pub action: Arc<dyn Fault>,
}

impl ConfiguredFault {
    pub fn read(
        kind: &'static FaultKind,
        name: String,
        section: &Field,
        drill: &DrillSettings,
        target: Option<&dyn Target>,
    ) -> Result<Self, KeyError> {
        let (schedule, action) =
            (ScheduleSettings::read(section, drill, target)?, (kind.read)(section)?);
        if action
            .duration()
            .is_some_and(|it| it.min < Duration::from_secs(1) || it.max > MAX_DURATION)
        {
            let cause = "a fault holds for at least 1s and at most 24h";
            return Err(section.key("duration").refuse(cause, "give a duration between those"));
        }
        Ok(Self { kind, name, schedule, action })
    }

    /// How messages name one of its keys, such as `reboots.during` or `faults[freeze].during`.
    pub fn key(&self, key: &str) -> String {
        match &self.kind.section {
            Some(section) => format!("{}.{key}", section.key),
            None => format!("{LIST_KEY}[{}].{key}", self.name),
        }
    }

    /// What messages call any one of them, such as `reboot` or `fault freeze`.
    pub fn noun(&self) -> String {
        match self.kind.section {
            Some(_) => self.name.clone(),
            None => format!("fault {}", self.name),
        }
    }

    /// The mode that stands for all of them in the preflight.
    pub fn first_mode(&self) -> &'static str {
        self.kind.section.as_ref().and_then(|it| it.modes.first().copied()).unwrap_or_default()
    }

    pub fn node_pod(&self) -> Option<NodePodSettings<'_>> {
        match self.action.mechanism() {
            FaultMechanism::NodePod(pod) => Some(pod),
            _ => None,
        }
    }

    pub fn programs(&self) -> Option<FaultPrograms<'_>> {
        match self.action.mechanism() {
            FaultMechanism::Programs(programs) => Some(programs),
            _ => None,
        }
    }

    /// Each of the user's programs that it runs, with the key that names it.
    pub fn executables(&self) -> Vec<(String, &str)> {
        match self.action.mechanism() {
            FaultMechanism::Program(program) => vec![(self.key("command"), program)],
            FaultMechanism::Programs(programs) => {
                let all = programs.all().into_iter();
                all.filter_map(|(key, words)| Some((self.key(key), words.first()?.as_str())))
                    .collect()
            }
            FaultMechanism::NodePod(_) | FaultMechanism::ApiWrite => Vec::new(),
        }
    }

    pub fn pod_source(&self) -> Option<Source> {
        self.node_pod().map(|pod| Source::fault_pods(pod.namespace))
    }

    /// What is watched for it. A node that it has hit is followed by name once no selector matches it.
    pub fn sources(&self, round: Option<&Round>, known: &Snapshot) -> Vec<Source> {
        let records = round.into_iter().flat_map(|it| it.faults_named(&self.name));
        let hit = records.filter_map(|it| it.intent.hit_node());
        let unlisted = hit.filter(|node| !known.lists_node(node)).map(Source::node);
        let own = self.action.target().source().into_iter().chain(self.pod_source());
        own.chain(self.action.sources()).chain(unlisted).collect()
    }

    pub fn permissions(
        &self,
        drill: &DrillSettings,
        platform: Option<&dyn PlatformApi>,
    ) -> Vec<Permission> {
        let mut needed = vec![Permission::to(&["list"], Source::node_lease("").collection)];
        needed.extend(self.node_pod().into_iter().flat_map(|it| it.permissions(platform)));
        needed.extend(self.action.target().permissions(drill, platform));
        needed
    }

    /// The key that chooses its nodes or pods.
    pub fn target_key(&self) -> String {
        self.key(match self.action.target() {
            FaultTarget::Pods { .. } => "pods",
            _ if self.kind.section.is_some() => "selector",
            _ => "target",
        })
    }

    pub fn event(&self, step: FaultEvent) -> Event {
        Event::fault(&self.name, step)
    }

    pub fn proven_check(&self, result: Verdict, message: String) -> CheckResult {
        let name = &self.name;
        let listed = (format!("fault-proven/{name}"), format!("[upheaval] Fault {name} is proven"));
        check(self.kind.section.as_ref().map(|it| it.proven_check), listed, result, message)
    }

    pub fn recovered_check(&self, result: Verdict, message: String) -> CheckResult {
        let name = &self.name;
        let listed = (
            format!("fault-recovered/{name}"),
            format!("[upheaval] The cluster recovers from fault {name}"),
        );
        check(self.kind.section.as_ref().map(|it| it.recovered_check), listed, result, message)
    }
}

fn check(
    released: Option<(&str, &str)>,
    listed: (String, String),
    result: Verdict,
    message: String,
) -> CheckResult {
    let (id, name) = released.unwrap_or((&listed.0, &listed.1));
    CheckResult::new(CheckId::Named(id.to_owned()), name, result, message)
}

/// The fault that this record is of.
pub fn fault_of<'a>(
    faults: &'a [ConfiguredFault],
    record: &FaultRecord,
) -> Option<&'a ConfiguredFault> {
    faults.iter().find(|fault| fault.name == record.name)
}
