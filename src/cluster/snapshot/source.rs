//! A list of objects that is read and watched. Any kind can be one.

use std::cmp::{Ordering, Reverse};
use std::fmt;

use serde::de::DeserializeOwned;

use crate::cluster::objects::{
    Collection, ConfigMap, Lease, Node, OWN_NAMESPACE, Object, Pod, TypedObject, WorkloadId,
    WorkloadObject,
};

/// Why a source is read. A rule that applies to several sources selects them by this.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub enum SourcePurpose {
    /// The source shows how far an upgrade has got, so a rollback depends on it.
    Progress,
    Health,
    EtcdPods,
    ApiServerPods,
    /// The nodes with one role's label. A selector has no "or", so each role is a source.
    ControlPlaneNodes,
    /// The nodes that `cluster.voters` matches.
    DeclaredVoters,
    /// Every node, with only what is judged of it.
    AllNodes,
    /// The pods of kube-system, with only what is judged of them.
    SystemPods,
    SystemWorkloads,
    FaultCandidates,
    SingleNode,
    /// The heartbeat of a node or of a leader. It changes all the time, so it is not watched.
    NodeLease,
    FaultPods,
    OwnConfigMap,
    /// The objects that this entry of `upgrade.track` matches.
    Tracked(usize),
    Workload(WorkloadId),
    WorkloadPods(WorkloadId),
    /// One request that serves several workloads, or their pods. It is never in a snapshot.
    SharedByWorkloads,
    /// The source is read for the check `available` alone.
    Availability,
    /// The source only adds detail to messages.
    Explanation,
}

#[derive(Debug, Clone)]
pub struct Source {
    pub purpose: SourcePurpose,
    pub collection: Collection,
    /// The file beside the reports in which the objects are saved in full, if any.
    pub saved_in: Option<&'static str>,
    /// The source's name in messages. `{kind}`, `{name}` and `{namespace}` are filled in.
    label: &'static str,
    parser: fn(&str) -> serde_json::Result<Object>,
}

impl Source {
    /// A source whose objects are parsed as `T`.
    pub fn new<T: TypedObject + DeserializeOwned>(
        purpose: SourcePurpose,
        collection: Collection,
        label: &'static str,
    ) -> Self {
        let parser = |json: &str| Ok(Box::new(serde_json::from_str::<T>(json)?) as Object);
        Self { purpose, collection, saved_in: None, label, parser }
    }

    /// Whether it has objects for every node. Neither a fault nor a rollback waits for such a source.
    pub fn scales_with_node_count(&self) -> bool {
        matches!(self.purpose, SourcePurpose::AllNodes | SourcePurpose::SystemPods)
    }

    /// The workload that this source holds, or whose pods it holds.
    pub(super) fn workload_id(&self) -> Option<&WorkloadId> {
        match &self.purpose {
            SourcePurpose::Workload(id) | SourcePurpose::WorkloadPods(id) => Some(id),
            _ => None,
        }
    }

    pub fn saved_in(self, file: &'static str) -> Self {
        Self { saved_in: Some(file), ..self }
    }

    pub(super) fn as_shared_request(&self, collection: Collection) -> Self {
        Self {
            purpose: SourcePurpose::SharedByWorkloads,
            collection,
            label: "the {kind}s in {namespace}",
            ..self.clone()
        }
    }

    /// A dummy that sorts before every real source of this purpose, for range queries.
    pub(super) fn lower_bound(purpose: SourcePurpose) -> Self {
        Self::new::<Node>(purpose, Collection::new(["", "", "", "~"]), "")
    }

    pub fn parse(&self, json: &str) -> serde_json::Result<Object> {
        let mut object = (self.parser)(json)?;
        object.meta_mut().json = self.saved_in.map(|_| json.into());
        Ok(object)
    }

    pub fn nodes(purpose: SourcePurpose, selector: &str) -> Self {
        Self::new::<Node>(purpose, Collection::NODES.labelled(selector), "the nodes")
    }

    pub fn nodes_with_role(label: &str) -> Self {
        Self::nodes(SourcePurpose::ControlPlaneNodes, label).saved_in("nodes")
    }

    pub fn declared_voters(selector: &str) -> Self {
        Self::nodes(SourcePurpose::DeclaredVoters, selector).saved_in("nodes")
    }

    pub fn node(name: &str) -> Self {
        Self::new::<Node>(SourcePurpose::SingleNode, Collection::NODES.named(name), "node {name}")
    }

    pub fn node_lease(node: &str) -> Self {
        let lease = Collection::LEASES.within("kube-node-lease").named(node);
        Self::new::<Lease>(SourcePurpose::NodeLease, lease, "the lease of node {name}")
    }

    pub fn fault_pods(namespace: &str) -> Self {
        let pods = Collection::PODS.within(namespace).managed_by_us();
        Self::new::<Pod>(SourcePurpose::FaultPods, pods, "our pods in {namespace}")
    }

    pub fn selected_pods(namespace: &str, selector: &str) -> Self {
        let pods = Collection::PODS.within(namespace).labelled(selector);
        Self::new::<Pod>(SourcePurpose::FaultCandidates, pods, "the pods in {namespace}")
    }

    pub fn own_config_map(name: &str) -> Self {
        let map = Collection::CONFIG_MAPS.within(OWN_NAMESPACE).named(name);
        Self::new::<ConfigMap>(SourcePurpose::OwnConfigMap, map, "ConfigMap {name}")
    }

    pub fn own_lease() -> Self {
        let lease = Collection::LEASES.within(OWN_NAMESPACE).named("upheaval");
        Self::new::<Lease>(SourcePurpose::OwnConfigMap, lease, "the drill's lease")
    }

    pub fn workload(id: &WorkloadId) -> Self {
        Self::new::<WorkloadObject>(SourcePurpose::Workload(id.clone()), id.collection(), "")
            .saved_in("workloads")
    }

    pub fn workload_pods(id: &WorkloadId, selector: &str) -> Self {
        let pods = Collection::PODS.within(&id.namespace).labelled(selector);
        Self::new::<Pod>(SourcePurpose::WorkloadPods(id.clone()), pods, "the pods of ")
    }

    /// Sources are read in this order, so a change to it changes the timing of simulated runs.
    fn sort_key(&self) -> impl Ord {
        let Collection { namespace, resource, .. } = &self.collection;
        (namespace, Reverse(resource), &self.collection)
    }
}

impl Ord for Source {
    fn cmp(&self, other: &Self) -> Ordering {
        self.purpose.cmp(&other.purpose).then_with(|| self.sort_key().cmp(&other.sort_key()))
    }
}

impl PartialOrd for Source {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Source {
    fn eq(&self, other: &Self) -> bool {
        self.cmp(other).is_eq()
    }
}

impl Eq for Source {}

impl fmt::Display for Source {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(id) = self.workload_id() {
            return write!(f, "{}{id}", self.label);
        }
        let Collection { kind, namespace, name, .. } = &self.collection;
        let label = self.label.replace("{kind}", kind);
        let label = label.replace("{namespace}", namespace.as_deref().unwrap_or_default());
        f.write_str(&label.replace("{name}", name.as_deref().unwrap_or_default()))
    }
}
