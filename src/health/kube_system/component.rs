//! One workload or static pod of kube-system. Its pods outrank its status, which a controller that is
//! down leaves as it was.

use std::collections::BTreeSet;
use std::sync::LazyLock;

use jiff::Timestamp;

use super::{SYSTEM_PODS, SYSTEM_WORKLOADS};
use crate::cluster::objects::{
    STATIC_POD, SystemPod, WorkloadKind, WorkloadObject, system_component_name,
};
use crate::cluster::snapshot::{ComponentPods, Snapshot};
use crate::common::saturating_u32;
use crate::health::nodes::{self, ALL_NODES};
use crate::health::topology::Topology;
use crate::journal::{Inventory, SystemComponent};

/// The labels that name what a workload runs, the most telling first.
const APP_LABELS: [&str; 3] = ["k8s-app", "app.kubernetes.io/name", "app"];

pub struct LiveComponent<'a> {
    pub id: String,
    snapshot: &'a Snapshot,
    /// `None` for a static pod.
    pub workload: Option<(WorkloadKind, &'a WorkloadObject)>,
    pods: &'a ComponentPods,
}

/// Every component that exists, even one with no pods.
pub fn all(snapshot: &Snapshot) -> impl Iterator<Item = LiveComponent<'_>> {
    static NONE: LazyLock<ComponentPods> = LazyLock::new(ComponentPods::default);
    let pods_by_component = &snapshot.health_index(&SYSTEM_PODS).components;
    let workloads = SYSTEM_WORKLOADS.iter().flat_map(move |(kind, source)| {
        snapshot.all::<WorkloadObject>(source).map(move |workload| {
            let id = system_component_name(&format!("{kind:?}"), &workload.metadata.name);
            let pods = pods_by_component.get(&id).unwrap_or(&NONE);
            LiveComponent { id, snapshot, workload: Some((*kind, workload)), pods }
        })
    });
    let static_pods = pods_by_component.iter().filter(|(id, _)| id.starts_with(STATIC_POD));
    workloads.chain(static_pods.map(move |(id, pods)| LiveComponent {
        id: id.clone(),
        snapshot,
        workload: None,
        pods,
    }))
}

/// Whether the source that would show this component has been read.
pub fn is_source_read(snapshot: &Snapshot, id: &str) -> bool {
    let workload_source =
        SYSTEM_WORKLOADS.iter().find(|(_, source)| id.starts_with(&*source.collection.kind));
    snapshot.has_read(workload_source.map_or(&SYSTEM_PODS, |(_, source)| source))
}

impl<'a> LiveComponent<'a> {
    /// How many pods it should have. Nothing says that of a static pod, so it is how many it has.
    pub fn desired(&self) -> u32 {
        match self.workload {
            _ if self.is_being_deleted() => 0,
            None => self.pods.count,
            Some((kind, workload)) => workload.desired_pods(kind),
        }
    }

    pub fn is_being_deleted(&self) -> bool {
        self.workload.is_some_and(|(_, workload)| workload.metadata.deletion_timestamp.is_some())
    }

    pub fn app_label(&self) -> &'a str {
        let Some((_, workload)) = self.workload else { return "" };
        let selected = |key: &str| {
            let mut terms = workload.spec.selector.split(',');
            terms.find_map(|term| term.strip_prefix(key)?.strip_prefix('='))
        };
        let mut labels = APP_LABELS.into_iter();
        labels.find_map(|key| workload.metadata.label(key).or(selected(key))).unwrap_or_default()
    }

    /// Whether each pod belongs to one node, and cannot run elsewhere.
    pub fn is_per_node(&self) -> bool {
        matches!(self.workload, None | Some((WorkloadKind::DaemonSet, _)))
    }

    fn count_on_masters(&self, topology: &Topology) -> u32 {
        let hosts = topology.nodes.iter().filter(|node| self.pods.hosts.contains(node.name()));
        saturating_u32(hosts.count())
    }

    /// Leaves out the pods of nodes that are down, joining or leaving. Those are judged with their nodes.
    fn pods_on_working_nodes(
        &self,
        names: &'a BTreeSet<String>,
    ) -> impl Iterator<Item = &'a SystemPod> + use<'a> {
        let snapshot = self.snapshot;
        let works = move |name: &str| match nodes::find(snapshot, name) {
            Some(node) => !node.trouble.not_ready && !node.trouble.deleting && !node.scaling_down,
            None => name.is_empty() || !snapshot.has_read(&ALL_NODES),
        };
        let pods =
            names.iter().filter_map(move |name| snapshot.get::<SystemPod>(&SYSTEM_PODS, name));
        pods.filter(move |pod| works(&pod.node))
    }

    fn unready_pods(&self) -> impl Iterator<Item = &'a SystemPod> + use<'a> {
        self.pods_on_working_nodes(&self.pods.broken)
            .chain(self.pods_on_working_nodes(&self.pods.starting))
    }

    /// How many pods of a workload do not exist, or are stranded on a node that does not work.
    fn absent_pods(&self) -> u32 {
        let present = if self.is_per_node() {
            self.pods.count
        } else {
            self.pods.ready.saturating_add(saturating_u32(self.unready_pods().count()))
        };
        self.desired().saturating_sub(present)
    }

    /// How many pods it lacks. Those that came after `until` are taken to turn out well.
    fn lacking_pods(&self, until: Timestamp) -> u32 {
        let waiting =
            saturating_u32(self.unready_pods().filter(|pod| pod.first_seen <= until).count());
        // A rollout's surge may add unready pods while as many are ready as before.
        let most = if self.is_per_node() {
            u32::MAX
        } else {
            self.desired().saturating_sub(self.pods.ready)
        };
        waiting.saturating_add(self.absent_pods()).min(most)
    }

    /// A pod that keeps crashing is ready now and then, which is no recovery.
    pub fn is_fully_ready(&self) -> bool {
        self.pods.crashing == 0 && self.unready_pods().next().is_none() && self.absent_pods() == 0
    }

    pub fn inventory_entry(&self, topology: &Topology) -> SystemComponent {
        let unready = saturating_u32(self.unready_pods().count()).min(1);
        SystemComponent {
            pods: self.desired(),
            on_masters: self.count_on_masters(topology),
            app: self.app_label().to_owned(),
            unwell_before: self.lacking_pods(Timestamp::MAX).max(unready),
            dropped: false,
        }
    }

    /// A static pod has no controller to say how many there should be. Each node that had one needs
    /// one, or the node that took its place.
    fn count_missing_static_pods(
        &self,
        had: &SystemComponent,
        inventory: &Inventory,
        topology: &Topology,
    ) -> u32 {
        if self.workload.is_some() {
            return 0;
        }
        // A master that is gone is reported as such.
        let masters_gone =
            saturating_u32(inventory.nodes.len().saturating_sub(topology.nodes.len()));
        let on_masters = self.count_on_masters(topology);
        let nodes = inventory.all_nodes.as_ref();
        let nodes_gone = nodes.map_or(u32::MAX, |nodes| saturating_u32(nodes.unreplaced_count()));
        let elsewhere = self.pods.count.saturating_sub(on_masters).saturating_add(nodes_gone);
        had.on_masters.saturating_sub(on_masters.saturating_add(masters_gone))
            + had.pods.saturating_sub(had.on_masters).saturating_sub(elsewhere)
    }

    fn describe_readiness(&self) -> String {
        format!("has {} of {} pods ready", self.pods.ready, self.desired())
    }

    /// Why it is not well. A pod that is still starting is no problem while another serves. `had` is
    /// `None` for a component that is new.
    pub fn health_problem(
        &self,
        had: Option<&SystemComponent>,
        inventory: &Inventory,
        topology: &Topology,
    ) -> Option<String> {
        let excused = had.map_or(0, SystemComponent::allowed_unready_pods);
        let missing = had.map_or(0, |had| self.count_missing_static_pods(had, inventory, topology));
        if missing > 0 {
            return Some(format!("is missing on {missing} node(s)"));
        }
        if excused == u32::MAX {
            return None;
        }
        let broken = self.pods_on_working_nodes(&self.pods.broken).nth(excused as usize);
        let broken = broken.filter(|_| excused == 0 || self.lacking_pods(Timestamp::MAX) > excused);
        // A pod that belongs to a node is excused with it, even if it is the last.
        let allowed = if self.is_per_node() { excused } else { 0 };
        let is_down =
            had.is_some() && self.pods.ready == 0 && self.lacking_pods(Timestamp::MAX) > allowed;
        (is_down || broken.is_some()).then(|| {
            let ready = self.describe_readiness();
            match broken.map(|pod| (&pod.metadata.name, pod.stuck_reason)) {
                Some((pod, Some(reason))) => format!("{ready} ({pod} is in {reason})"),
                Some((pod, None)) => format!("{ready} ({pod} is not)"),
                None => ready,
            }
        })
    }

    /// What must still turn out well before a healthy period that ran until `end` can be believed.
    pub fn why_unsettled(&self, had: Option<&SystemComponent>, end: Timestamp) -> Option<String> {
        let excused = had.map_or(0, SystemComponent::allowed_unready_pods);
        let waiting = self.unready_pods().find(|pod| pod.first_seen <= end);
        let is_short = self.lacking_pods(end) > excused;
        let is_behind = self.workload.is_some_and(|(_, workload)| !workload.status_is_current());
        match waiting {
            Some(pod) if is_short || excused == 0 => {
                Some(format!("has the pod {}, which is not ready", pod.metadata.name))
            }
            _ if is_short => Some(self.describe_readiness()),
            _ if is_behind && excused == 0 => {
                Some("has a change that its controller has not seen".to_owned())
            }
            _ => None,
        }
    }
}
