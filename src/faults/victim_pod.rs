//! The key `pods`, and how a pod that a fault has hit is replaced.

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::cluster::objects::{Pod, WorkloadChange};
use crate::cluster::snapshot::{Snapshot, Source};
use crate::config::{As, DnsLabel, Field, KeyError, LabelSelector};
use crate::journal::{Round, VictimPod};
use crate::targets::track;

#[derive(Debug, Clone, PartialEq, Eq, Deserialize, Serialize, JsonSchema)]
pub struct PodSelector {
    /// The namespace of the pods.
    #[serde(with = "As::<DnsLabel>")]
    pub namespace: String,
    /// A label selector for the pods.
    #[serde(with = "As::<LabelSelector>")]
    selector: Option<String>,
    /// Takes only pods of the new version.
    #[serde(default)]
    pub updated: bool,
}

impl fmt::Display for PodSelector {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let version = if self.updated { " of the new version" } else { "" };
        write!(f, "pods{version} matching {} in {}", self.labels(), self.namespace)
    }
}

impl PodSelector {
    /// `section` is the fault's.
    pub fn validate(&self, section: &Field) -> Result<(), KeyError> {
        let field = section.key("pods").key("selector");
        let empty =
            || field.refuse("an empty selector matches every pod", "name a label, like app=api");
        self.selector.as_ref().map(drop).ok_or_else(empty)
    }

    pub fn labels(&self) -> &str {
        self.selector.as_deref().unwrap_or_default()
    }

    pub fn source(&self) -> Source {
        Source::selected_pods(&self.namespace, self.labels())
    }

    /// Where the victim and its replacement are followed. A label such as `role=primary` moves to
    /// another pod when its own goes down.
    pub fn whole_namespace(&self) -> Source {
        Source::selected_pods(&self.namespace, "")
    }
}

/// A pod that was hit, among the pods of its workload.
pub struct HitPod<'a> {
    victim: &'a VictimPod,
    round: &'a Round,
    pods: Vec<&'a Pod>,
}

fn serves(pod: &Pod) -> bool {
    pod.summary.ready && !pod.summary.terminating
}

impl<'a> HitPod<'a> {
    pub fn new(
        selector: &PodSelector,
        victim: &'a VictimPod,
        round: &'a Round,
        snapshot: &'a Snapshot,
    ) -> Self {
        let mut pods = Vec::from_iter(snapshot.all::<Pod>(&selector.whole_namespace()));
        pods.retain(|pod| pod.workload_name() == victim.workload);
        Self { victim, round, pods }
    }

    /// `None` once it is gone.
    pub fn pod(&self) -> Option<&'a Pod> {
        self.pods.iter().copied().find(|pod| pod.metadata.uid == self.victim.uid)
    }

    /// What shows that its workload does without it, as in "api-7f9 is ready".
    pub fn describe_replacement(&self) -> Option<String> {
        let ready = self.ready_replacement().map(|new| format!("{} is ready", new.metadata.name));
        let removed = || format!("{} is meant to go in this leg", self.victim.workload);
        ready.or_else(|| self.is_workload_meant_to_go().then(removed))
    }

    fn is_workload_meant_to_go(&self) -> bool {
        let VictimPod { namespace, workload: name, .. } = self.victim;
        let mut workloads = track::workload_baselines(&self.round.plan).iter();
        let own = workloads
            .find(|workload| workload.id.namespace == *namespace && workload.id.name == *name);
        own.is_some_and(|own| match self.round.is_going_back() {
            true => own.change == WorkloadChange::Added || own.gets_first_pods,
            false => own.change == WorkloadChange::Dropped || own.scales_to_zero,
        })
    }

    fn ready_replacement(&self) -> Option<&'a Pod> {
        let Self { victim, pods, .. } = self;
        // An old pod that still serves is no replacement for one of the new version.
        let stays_updated = victim.updated && !self.round.is_going_back();
        let is_new = |pod: &Pod| {
            pod.metadata.creation_timestamp >= Some(victim.chosen)
                && pod.metadata.uid != victim.uid
                && (!stays_updated || pod.summary.owner.name == victim.owner)
        };
        // A rollout that was about to retire the victim has made its replacement already.
        let has_rolled_on = !stays_updated
            && pods.iter().all(|pod| serves(pod) && pod.summary.owner.name != victim.owner);
        // In a rollout no one pod is the replacement. Otherwise it may be any of the new ones, so all must serve.
        let is_rolling =
            pods.array_windows().any(|[a, b]| a.summary.revision != b.summary.revision);
        let is_whole = is_rolling || pods.iter().all(|pod| serves(pod) || !is_new(pod));
        pods.iter().copied().find(|pod| serves(pod) && (is_new(pod) && is_whole || has_rolled_on))
    }
}
