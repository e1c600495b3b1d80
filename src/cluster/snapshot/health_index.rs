//! An index of the unhealthy nodes and of the pods in kube-system, updated object by object. With it,
//! judging a cluster takes no longer when the cluster has more healthy nodes.

use std::collections::{BTreeMap, BTreeSet};

use crate::cluster::objects::{NodeSummary, Object, SystemPod};

#[derive(Debug, Default)]
pub struct HealthIndex {
    pub unwell_nodes: BTreeSet<String>,
    pub components: BTreeMap<String, ComponentPods>,
}

#[derive(Debug, Default)]
pub struct ComponentPods {
    /// This includes pods that are terminating, which never count as ready.
    pub count: u32,
    pub ready: u32,
    pub crashing: u32,
    /// The names of those that have stopped being ready, or cannot start.
    pub broken: BTreeSet<String>,
    pub starting: BTreeSet<String>,
    /// For a static pod, the nodes that run it.
    pub hosts: BTreeSet<String>,
}

/// The nodes whose health or presence has changed. Cleared once that is in the journal.
#[derive(Debug, Default)]
pub struct ChangedNodes {
    pub names: BTreeSet<String>,
    /// Whether the nodes were listed again, so that any of them may have changed.
    pub listed: bool,
}

impl HealthIndex {
    pub fn is_indexed_kind(object: &Object) -> bool {
        object.as_type::<NodeSummary>().is_some() || object.as_type::<SystemPod>().is_some()
    }

    pub fn add(&mut self, object: &Object) {
        if let Some(node) = object.as_type::<NodeSummary>()
            && !node.trouble.is_healthy()
        {
            self.unwell_nodes.insert(node.metadata.name.clone());
        }
        let Some(pod) = object.as_type::<SystemPod>() else { return };
        let Some(component) = pod.component.as_deref() else { return };
        let pods = self.components.entry(component.to_owned()).or_default();
        pods.count += 1;
        pods.hosts.extend(pod.is_static.then(|| pod.node.to_string()));
        if pod.terminating {
            // Its replacement can start on that node only after it has gone.
            if pod.is_static || pod.of_daemon_set {
                pods.starting.insert(pod.metadata.name.clone());
            }
            return;
        }
        pods.crashing += u32::from(pod.crashes);
        if pod.ready {
            pods.ready += 1;
        } else if pod.was_ready || pod.stuck_reason.is_some() {
            pods.broken.insert(pod.metadata.name.clone());
        } else {
            pods.starting.insert(pod.metadata.name.clone());
        }
    }

    pub fn remove(&mut self, object: &Object) {
        let name = &object.meta().name;
        self.unwell_nodes.remove(name);
        let Some(pod) = object.as_type::<SystemPod>() else { return };
        let Some(component) = pod.component.as_deref() else { return };
        let Some(pods) = self.components.get_mut(component) else { return };
        pods.count = pods.count.saturating_sub(1);
        pods.ready = pods.ready.saturating_sub((pod.ready && !pod.terminating).into());
        pods.crashing = pods.crashing.saturating_sub((pod.crashes && !pod.terminating).into());
        pods.broken.remove(name);
        pods.starting.remove(name);
        pods.hosts.remove(&*pod.node);
        if pods.count == 0 {
            self.components.remove(component);
        }
    }
}
