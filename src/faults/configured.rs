//! A fault that a drill has: its kind, its name and its keys, and what follows from them.

use std::sync::Arc;
use std::time::Duration;

use super::node_pod::NodePodSettings;
use super::{Fault, FaultKind, FaultLabels, FaultMechanism, FaultPrograms, FaultTimingSettings};
use crate::cluster::objects::Permission;
use crate::cluster::snapshot::{Snapshot, Source};
use crate::config::{DrillSettings, Field, KeyError};
use crate::journal::{Event, FaultEvent, FaultRecord, Leg, PlannedLeg, Round, ScheduledFault};
use crate::platforms::PlatformApi;
use crate::targets::Target;

const MAX_DURATION: Duration = Duration::from_hours(24);

#[derive(Clone)]
pub struct ConfiguredFault {
    pub kind: &'static FaultKind,
    /// Unique in the drill.
    pub name: String,
    /// Where the drill file has it, such as `faults[freeze]`.
    pub path: String,
    pub schedule: FaultTimingSettings,
    pub action: Arc<dyn Fault>,
}

impl ConfiguredFault {
    pub fn read(
        kind: &'static FaultKind,
        name: &str,
        path: &str,
        section: &Field,
        drill: &DrillSettings,
        target: Option<&dyn Target>,
    ) -> Result<Self, KeyError> {
        let schedule = FaultTimingSettings::read(section, drill, target)?;
        let action = (kind.read)(section)?;
        if let Some(range) = action.duration() {
            check_fault_duration(range.min, section)?;
            check_fault_duration(range.max, section)?;
        }
        Ok(Self { kind, name: name.to_owned(), path: path.to_owned(), schedule, action })
    }

    /// How messages name one of its keys, such as `faults[freeze].during`.
    pub fn key_path(&self, key: &str) -> String {
        format!("{}.{key}", self.path)
    }

    pub fn labels(&self) -> FaultLabels {
        FaultLabels::for_name(&self.name)
    }

    /// The mode that stands for all of them in the preflight.
    pub fn first_mode(&self) -> &'static str {
        self.kind.modes.first().copied().unwrap_or_default()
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
            FaultMechanism::Program(program) => vec![(self.key_path("command"), program)],
            FaultMechanism::Programs(programs) => {
                let all = programs.commands_by_key().into_iter();
                all.filter_map(|(key, words)| Some((self.key_path(key), words.first()?.as_str())))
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
        let records = round.into_iter().flat_map(|round| round.faults_named(&self.name));
        let hit = records.filter_map(|record| record.intent.hit_node());
        let unlisted = hit.filter(|node| !known.lists_node(node)).map(Source::node);
        let own = self.action.victim_selector().watch_source().into_iter().chain(self.pod_source());
        own.chain(self.action.sources()).chain(unlisted).collect()
    }

    pub fn permissions(
        &self,
        drill: &DrillSettings,
        platform: Option<&dyn PlatformApi>,
    ) -> Vec<Permission> {
        let mut needed = vec![Permission::new(&["list"], Source::node_lease("").collection)];
        needed.extend(self.node_pod().into_iter().flat_map(|pod| pod.permissions(platform)));
        needed.extend(self.action.victim_selector().permissions(drill, platform));
        needed.extend(self.action.permissions());
        needed
    }

    /// The key that chooses its nodes or pods.
    pub fn target_key_path(&self) -> String {
        self.key_path(self.action.target_key())
    }

    /// Its faults of this round that are proven, and held at a moment that counts.
    pub fn counted<'a>(&'a self, round: &'a Round) -> impl Iterator<Item = &'a FaultRecord> {
        round.faults_named(&self.name).filter(|record| {
            record.is_confirmed()
                && round.legs_hit_by(record).into_iter().any(|leg| self.schedule.counts_in(leg))
        })
    }

    /// Whether it is to take hold before this leg is requested.
    pub fn goes_first_in(&self, leg: PlannedLeg, round: &Round) -> bool {
        match &round.plan.schedule {
            Some(schedule) => schedule.iter().any(|ScheduledFault { name, point, .. }| {
                *name == self.name && point.first && point.during == leg
            }),
            // No pod has the new version before it is requested.
            None if leg != PlannedLeg::Rollback
                && self.action.victim_selector().wants_updated_pods() =>
            {
                false
            }
            None => self.schedule.starting_point() == Some((leg, leg.first_percent())),
        }
    }

    /// Whether the hold that is under way has to stay for it: `at` places it, it may happen in the hold,
    /// and none has counted yet.
    pub fn is_awaited_by_hold(&self, round: &Round) -> bool {
        let Some(Leg::Hold(hold)) = round.legs.last() else { return false };
        let mut earlier = round.faults_named(&self.name);
        round.plan.schedule.is_none()
            && self.schedule.at.is_some()
            && self.schedule.legs().any(|leg| leg == PlannedLeg::Hold)
            && self.schedule.max.is_none_or(|max| earlier.clone().count() < max)
            && earlier.all(|record| record.requested < hold.began)
            && self.counted(round).next().is_none()
    }

    pub fn to_event(&self, step: FaultEvent) -> Event {
        Event::fault(&self.name, step)
    }
}

/// For the key `duration` of this section.
pub fn check_fault_duration(duration: Duration, section: &Field) -> Result<(), KeyError> {
    if duration < Duration::from_secs(1) || duration > MAX_DURATION {
        let cause = "a fault holds for at least 1s and at most 24h";
        return Err(section.key("duration").refuse(cause, "give a duration between those"));
    }
    Ok(())
}

pub fn fault_for_record<'a>(
    faults: &'a [ConfiguredFault],
    record: &FaultRecord,
) -> Option<&'a ConfiguredFault> {
    faults.iter().find(|fault| fault.name == record.name)
}
