//! The keys that every fault takes.

use std::collections::BTreeSet;
use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::config::{
    As, Count, DurationRange, Field, KeyError, LabelSelector, NonEmptyText, RangeText, Timeout,
    exact_duration, minutes, seconds_between,
};
use crate::health::topology::Topology;
use crate::objects::Node;
use crate::platforms;
use crate::snapshot::{Snapshot, Source, SourcePurpose};
use crate::targets::Target;

#[derive(Debug, Clone, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ScheduleSettings {
    /// Before each one.
    #[serde(default = "seconds_between::<0, 90>", with = "As::<RangeText>")]
    pub delay: DurationRange,
    /// After each one, counted from its start.
    #[serde(default = "seconds_between::<300, 900>", with = "As::<RangeText>")]
    pub cooldown: DurationRange,
    /// How long one may take to start. If left out: 60s, or half of recoveryTimeout if shorter.
    #[serde(default, with = "As::<Timeout>", skip_serializing_if = "Duration::is_zero")]
    pub start_timeout: Duration,
    /// For the node to be back.
    #[serde(default = "minutes::<20>", with = "As::<Timeout>")]
    pub recovery_timeout: Duration,
    /// A label selector for the nodes. If left out: the control plane.
    #[serde(default, with = "As::<LabelSelector>")]
    pub selector: Option<String>,
    /// Acts only while one of these operators or workloads is updating.
    #[serde(default, with = "As::<Vec<NonEmptyText>>")]
    pub during: Vec<String>,
    /// The most in a round.
    #[serde(default, with = "As::<Option<Count>>")]
    pub max: Option<usize>,
    /// Lifts the guard that protects etcd's quorum.
    #[serde(default)]
    pub allow_quorum_loss: bool,
}

/// Keeps a round's checkpoint well inside a ConfigMap.
pub const MOST_IN_A_ROUND: usize = 500;

impl ScheduleSettings {
    pub fn read(section: &Field, target: &dyn Target) -> Result<Self, KeyError> {
        let mut settings: Self = section.read()?;
        if settings.start_timeout.is_zero() {
            settings.start_timeout = minutes::<1>().min(settings.recovery_timeout / 2);
        }
        if settings.start_timeout >= settings.recovery_timeout {
            let limit = exact_duration(&settings.recovery_timeout);
            let cause = "a fault could start after it has been given up on";
            let fix = format!("make it shorter than `recoveryTimeout`, which is {limit}");
            return Err(section.key("startTimeout").refuse(cause, fix));
        }
        let full_names = settings.during.iter().enumerate().map(|(index, name)| {
            target.component_named(name).map_err(|it| section.key("during").item(index).locate(it))
        });
        settings.during = Vec::from_iter(full_names.collect::<Result<BTreeSet<_>, _>>()?);
        Ok(settings)
    }

    /// The nodes that the fault may be aimed at, by name.
    pub fn candidates<'a>(&self, snapshot: &'a Snapshot) -> Vec<&'a Node> {
        if let Some(source) = self.candidate_source() {
            return snapshot.all(&source).collect();
        }
        Topology::of(snapshot).nodes.into_iter().filter(|it| platforms::is_master(it)).collect()
    }

    pub fn candidate_source(&self) -> Option<Source> {
        Some(Source::nodes(SourcePurpose::FaultCandidates, self.selector.as_ref()?))
    }
}
