//! The health of a workload. Its pods outrank its status, which a controller that is down leaves as it was.

use std::collections::BTreeMap;
use std::time::Duration;

use jiff::Timestamp;

use crate::cluster::objects::{Pod, WorkloadId, WorkloadKind, WorkloadObject};
use crate::cluster::snapshot::{PodGroup, Snapshot, Source};
use crate::common::time::{between, format_duration};
use crate::journal::{HealthProblem, Inventory, ObjectProblem};

/// Their kind in the inventory.
pub const WORKLOAD: &str = "workload";

/// How long a new pod may take to be ready, unless `progressDeadlineSeconds` says otherwise.
const POD_START_TIMEOUT: Duration = Duration::from_secs(600);

/// A Deployment, StatefulSet or DaemonSet, with its pods.
#[derive(Clone, Copy)]
pub struct WorkloadWithPods<'a> {
    snapshot: &'a Snapshot,
    pub id: &'a WorkloadId,
    pub controller: &'a WorkloadObject,
}

/// Those that are read and exist.
pub fn all(snapshot: &Snapshot) -> impl Iterator<Item = WorkloadWithPods<'_>> {
    snapshot.workloads().map(|(id, controller)| WorkloadWithPods { snapshot, id, controller })
}

pub fn problems(
    snapshot: &Snapshot,
    inventory: &Inventory,
    serving: &BTreeMap<String, u32>,
) -> Vec<HealthProblem> {
    let live: BTreeMap<_, _> = all(snapshot).map(|it| (it.id.to_string(), it)).collect();
    let problems = inventory.of_kind(WORKLOAD).iter().filter_map(|(id, had)| {
        let now = live.get(id);
        let loss = ObjectProblem::loss(WORKLOAD, id, had, now.map(|it| &it.controller.metadata));
        loss.or_else(|| {
            let message = format!("{id}: {}", now?.problem(serving.get(id).copied())?);
            let (kind, name) = (WORKLOAD, id.clone());
            Some(HealthProblem::Object(ObjectProblem { kind, name, message, ..<_>::default() }))
        })
    });
    problems.collect()
}

impl<'a> WorkloadWithPods<'a> {
    pub fn find(snapshot: &'a Snapshot, id: &'a WorkloadId) -> Option<Self> {
        Some(Self { snapshot, id, controller: snapshot.only(&Source::workload(id))? })
    }

    pub fn desired(self) -> u32 {
        match self.id.kind {
            WorkloadKind::DaemonSet => self.controller.status.desired_number_scheduled,
            _ => self.controller.spec.replicas.unwrap_or(1),
        }
    }

    /// Its own pods that are neither Succeeded nor Failed. Its selector may match others.
    pub fn running_pods(self) -> impl Iterator<Item = PodGroup<'a>> {
        let id = self.id;
        self.snapshot.pod_groups(id).filter(move |group| {
            group.pod.summary.owner.workload() == Some((id.kind, &id.name))
                && group.pod.summary.runs
        })
    }

    fn staying(self, ready: bool) -> impl Iterator<Item = PodGroup<'a>> {
        self.running_pods()
            .filter(move |it| !it.pod.summary.terminating && it.pod.summary.ready == ready)
    }

    fn count(self, ready: bool) -> u32 {
        self.staying(ready).map(PodGroup::count).fold(0, u32::saturating_add)
    }

    fn oldest_unready(self) -> Option<&'a Pod> {
        self.staying(false).flat_map(PodGroup::pods).min_by_key(|pod| pod.first_seen)
    }

    /// Whether its controller gives every pod a new template without anyone's help.
    pub fn rolls_out(self) -> bool {
        self.controller.spec.strategy.rolls_out()
    }

    pub fn status_is_current(self) -> bool {
        self.controller.status.observed_generation >= self.controller.metadata.generation
    }

    pub fn available_by_status(self) -> u32 {
        let status = &self.controller.status;
        // Older StatefulSets do not count available pods.
        match (self.id.kind, self.controller.spec.min_ready_seconds) {
            (WorkloadKind::StatefulSet, 0) => status.ready_replicas,
            _ => status.available_replicas,
        }
    }

    /// How many pods may be away while its controller still calls it available.
    fn may_be_unavailable(self) -> u32 {
        let strategy = &self.controller.spec.strategy;
        if self.id.kind != WorkloadKind::Deployment || strategy.kind == "Recreate" {
            return 0;
        }
        let limit = &strategy.rolling_update.max_unavailable;
        let percent = limit.as_str().and_then(|text| text.strip_suffix('%')?.parse::<u32>().ok());
        let share = percent.map(|percent| self.desired().saturating_mul(percent) / 100);
        share.or(limit.as_u64().and_then(|count| count.try_into().ok())).unwrap_or(0)
    }

    /// The count of pods that it has shown that it can keep ready, given the `earlier` one. A scale-down
    /// lowers it at once, and a scale-up raises it pod by pod.
    pub fn serving(self, earlier: Option<u32>) -> Option<u32> {
        let (ready, desired) = (self.count(true), self.desired());
        match earlier {
            None => (ready >= desired).then_some(desired),
            Some(earlier) => Some(earlier.max(ready).min(desired)),
        }
    }

    /// Why it is not well. Beyond `serving`, a pod that is still starting is no problem.
    pub fn problem(self, serving: Option<u32>) -> Option<String> {
        let (ready, desired) = (self.count(true), self.desired());
        let needed = serving.map_or(desired, |serving| {
            serving.min(desired).saturating_sub(self.may_be_unavailable()).max(1)
        });
        let broken = self.staying(false).map(|group| group.pod).find(|pod| {
            // Unschedulable is not broken: a node may still be added.
            pod.summary.was_ready
                || pod.summary.stuck_reason.as_ref().is_some_and(|it| it != "Unschedulable")
        });
        let deadline = self.controller.spec.progress_deadline_seconds;
        let to_start =
            deadline.map_or(POD_START_TIMEOUT, |seconds| Duration::from_secs(seconds.into()));
        if self.controller.metadata.deletion_timestamp.is_some() {
            Some("it is being deleted".to_owned())
        } else if desired == 0 {
            Some("it is scaled to zero".to_owned())
        } else if self.controller.spec.paused {
            Some("it is paused".to_owned())
        } else if ready < needed {
            Some(format!("{ready} of {desired} pods are ready"))
        } else if let Some(pod) = broken {
            Some(format!("pod {} is not ready", pod.metadata.name))
        } else {
            let late = |pod: &&Pod| between(pod.first_seen, self.snapshot.now) > to_start;
            let pod = &self.oldest_unready().filter(late)?.metadata.name;
            Some(format!("pod {pod} was not ready within {}", format_duration(to_start)))
        }
    }

    /// What must still turn out well before a healthy period that ran until `end` can be believed.
    pub fn unconfirmed(self, end: Timestamp) -> Option<String> {
        let (ready, desired, status) = (self.count(true), self.desired(), &self.controller.status);
        let present = ready.saturating_add(self.count(false));
        let why = if let Some(pod) = self.oldest_unready().filter(|pod| pod.first_seen <= end) {
            format!("pod {} is not ready", pod.metadata.name)
        } else if present < desired {
            format!("only {present} of {desired} pods exist")
        } else if !self.status_is_current() {
            "its controller has not seen the latest change".to_owned()
        } else if self.rolls_out() && status.updated_replicas < status.replicas.min(desired) {
            format!("{} of {desired} pods are updated", status.updated_replicas)
        } else if self.available_by_status() < ready.min(desired) {
            format!("{} of {desired} pods are available", self.available_by_status())
        } else {
            return None;
        };
        Some(format!("{}: {why}", self.id))
    }
}
