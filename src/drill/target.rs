//! The thing that is upgraded, seen as components with progress, health, a request and its reverse.

use std::{collections::BTreeMap, fmt, time::Duration};

use jiff::Timestamp;
use serde_json::{Value, json};

use super::{
    objects::{Meta, Release},
    release::Releases,
    snapshot::{Snapshot, Source},
    state::{Component, FORMAT, Lag, Mark, Plan, PodMix, Progress, Round},
    text::some_of,
    time::stamp,
    workloads::Workloads,
};
use crate::config::{Drill, Subject};

pub const MARK_ANNOTATION: &str = "upheaval.dev/request";

/// Under this name the API server records the fields that we set.
pub const FIELD_MANAGER: &str = "upheaval";

pub trait Target: Send + Sync {
    /// What must be read. Some sources follow from what others hold, so ask again after reading.
    fn sources(&self, known: &Snapshot) -> Vec<Source>;
    /// How many rounds one pass of the drill has.
    fn hops(&self) -> usize;
    fn preflight(&self, snapshot: &Snapshot, hop: usize) -> Findings;
    /// The target's part of the plan.
    fn plan(&self, snapshot: &Snapshot, hop: usize) -> Plan;
    /// How many operators or pods there are to update.
    fn size(&self, snapshot: &Snapshot) -> u32;
    /// The metadata of every object that a request may be written to.
    fn marked<'a>(&self, snapshot: &'a Snapshot) -> Vec<&'a Meta>;
    fn read(&self, snapshot: &Snapshot, round: &Round) -> Reading;
    /// The write that begins the leg `mark`.
    fn request(&self, snapshot: &Snapshot, round: &Round, mark: Mark) -> Option<Write>;
}

pub fn target_of(drill: &Drill) -> Box<dyn Target> {
    match &drill.upgrade.subject {
        Subject::Releases(hops) => Box::new(Releases::new(drill, hops)),
        Subject::Workloads(entries) => Box::new(Workloads::new(drill, entries)),
    }
}

#[derive(Debug, Clone, Default, PartialEq)]
pub struct Findings {
    /// Each names its cause and its fix.
    pub problems: Vec<String>,
    /// What could not be checked, or is worth knowing.
    pub notes: Vec<String>,
}

impl Findings {
    pub fn extend(&mut self, other: Self) {
        self.problems.extend(other.problems);
        self.notes.extend(other.notes);
    }
}

#[derive(Debug, Clone, Default, PartialEq)]
pub enum Standing {
    /// Not requested, or not answered yet.
    #[default]
    Pending,
    /// To be believed once it has lasted for `patience`.
    Refused {
        words: String,
        patience: Duration,
    },
    Working,
    /// The cluster has given up.
    Failed(String),
    /// With the time that the cluster gives for it.
    Reached(Option<Timestamp>),
    /// Someone else has changed the target, and nothing of it is ours any more.
    Foreign(String),
}

#[derive(Debug, Clone, Default)]
pub struct Reading {
    pub standing: Standing,
    /// What someone else has done to a target of which the rest is still ours to roll back.
    pub interference: Option<String>,
    /// The round's target, as far as it is resolved.
    pub to: Release,
    pub progress: Option<Progress>,
    pub components: Vec<Component>,
    /// The cluster's own summary of what it is doing or what is wrong.
    pub remark: String,
    /// `None` where there are no pools.
    pub pools: Option<Pools>,
    /// Why a target that was reached is no longer where it should be.
    pub unrest: Option<String>,
    /// What is shown beside the verdict.
    pub notes: Vec<String>,
    pub pod_mixes: BTreeMap<String, PodMix>,
    /// The next write of a leg that takes several.
    pub follow_up: Option<Write>,
    /// A write that a rollback still owes, whether or not its turn has come. It undoes only our own.
    pub remainder: Option<Write>,
}

#[derive(Debug, Clone)]
pub enum Pools {
    Done(Option<Timestamp>),
    Unfinished { why: String, nodes_left: u32 },
}

impl Reading {
    /// The components that are not done, the likeliest culprits first.
    pub fn laggards(&self) -> Vec<&Component> {
        let mut laggards: Vec<_> =
            self.components.iter().filter(|it| it.counted && it.lag.is_some()).collect();
        laggards.sort_by_key(|it| {
            (it.degraded != Some(true), it.available != Some(false), !it.updating)
        });
        laggards
    }

    /// What is stuck, why, and since when.
    pub fn stuck(&self) -> String {
        let laggards: Vec<_> = self.laggards().into_iter().map(Component::to_string).collect();
        let parts = [some_of(&laggards, 3, "; "), self.remark.clone()];
        parts.into_iter().filter(|part| !part.is_empty()).collect::<Vec<_>>().join(". ")
    }
}

impl fmt::Display for Lag {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::NotReported => f.write_str("has not reported yet"),
            Self::Behind(operands) => {
                write!(f, "is not at the expected version ({})", operands.join(", "))
            }
            Self::Unavailable => f.write_str("is not available"),
            Self::Degraded => f.write_str("is degraded"),
            Self::Progressing => f.write_str("is still progressing"),
        }
    }
}

impl fmt::Display for Component {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.name)?;
        match &self.lag {
            None => f.write_str(" is done")?,
            Some(lag @ Lag::Behind(_)) if self.degraded == Some(true) => {
                write!(f, " {lag} and is degraded")?
            }
            Some(lag @ Lag::Behind(_)) if self.available == Some(false) => {
                write!(f, " {lag} and is not available")?
            }
            Some(Lag::Behind(_)) if self.updating => f.write_str(" is updating")?,
            Some(lag) => write!(f, " {lag}")?,
        }
        if let Some(since) = self.since {
            write!(f, " since {}", stamp(since))?;
        }
        if !self.message.is_empty() {
            write!(f, ": {}", self.message)?;
        }
        Ok(())
    }
}

#[derive(Debug, Clone, PartialEq)]
pub enum Write {
    Patch {
        source: Source,
        name: String,
        body: Value,
    },
    /// Of a pod that blocks a rollback.
    DeletePod {
        source: Source,
        name: String,
        uid: String,
    },
}

impl Write {
    pub fn source(&self) -> &Source {
        let (Self::Patch { source, .. } | Self::DeletePod { source, .. }) = self;
        source
    }

    /// A change of `spec` that carries its mark, and lands only on the version that it was decided on.
    pub fn marked(source: Source, object: &Meta, mark: &Mark, spec: Value) -> Option<Self> {
        let mark = Mark {
            object_uid: object.uid.clone(),
            based_on: object.resource_version.clone(),
            generation: Some(object.generation),
            ..mark.clone()
        };
        let annotations = json!({MARK_ANNOTATION: serde_json::to_string(&mark).ok()?});
        let metadata =
            json!({"resourceVersion": object.resource_version, "annotations": annotations});
        Some(Self::Patch {
            source,
            name: object.name.clone(),
            body: json!({"metadata": metadata, "spec": spec}),
        })
    }
}

impl Mark {
    pub fn on(object: &Meta) -> Option<Self> {
        serde_json::from_str(object.annotation(MARK_ANNOTATION)?)
            .ok()
            .filter(|mark: &Self| mark.format <= FORMAT)
    }

    /// Whether this copy of the object is from before the request.
    pub fn is_newer_than(&self, object: &Meta) -> bool {
        let unchanged = self.generation.is_some_and(|based_on| object.generation <= based_on)
            && !Self::on(object).is_some_and(|it| it.same_round(self) && it.step >= self.step);
        object.uid == self.object_uid && (unchanged || object.no_newer_than(&self.based_on))
    }

    pub fn same_round(&self, other: &Self) -> bool {
        self.run == other.run && self.round == other.round
    }
}
