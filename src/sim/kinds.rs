//! The kinds of object in the simulated cluster, and where each is served.

use Kind::*;
use strum::{IntoStaticStr, VariantArray};

use super::json::Key;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, IntoStaticStr, VariantArray)]
pub enum Kind {
    Namespace,
    Node,
    Pod,
    ConfigMap,
    Event,
    Lease,
    PodDisruptionBudget,
    Deployment,
    ReplicaSet,
    StatefulSet,
    DaemonSet,
    ClusterVersion,
    ClusterOperator,
    Infrastructure,
    Etcd,
    MachineConfigPool,
    Secret,
    /// A custom resource, whose operator gives its `spec.image` to the seeded workloads.
    StandIn,
}

impl Kind {
    pub const WORKLOADS: [Kind; 3] = [Deployment, StatefulSet, DaemonSet];

    pub fn all() -> impl Iterator<Item = Kind> {
        Self::VARIANTS.iter().copied()
    }

    pub fn api_version(self) -> &'static str {
        match self {
            Namespace | Node | Pod | ConfigMap | Event | Secret => "v1",
            StandIn => "simulated.example/v1",
            Lease => "coordination.k8s.io/v1",
            PodDisruptionBudget => "policy/v1",
            Deployment | ReplicaSet | StatefulSet | DaemonSet => "apps/v1",
            ClusterVersion | ClusterOperator | Infrastructure => "config.openshift.io/v1",
            Etcd => "operator.openshift.io/v1",
            MachineConfigPool => "machineconfiguration.openshift.io/v1",
        }
    }

    pub fn plural(self) -> String {
        format!("{self:?}s").to_ascii_lowercase()
    }

    pub fn name(self) -> &'static str {
        self.into()
    }

    pub fn is_custom(self) -> bool {
        matches!(
            self,
            ClusterVersion | ClusterOperator | Infrastructure | Etcd | MachineConfigPool | StandIn
        )
    }

    pub fn is_namespaced(self) -> bool {
        !self.is_custom() && !matches!(self, Namespace | Node)
    }

    pub fn has_status(self) -> bool {
        !matches!(self, ConfigMap | Event | Lease | Secret)
    }

    pub fn has_generation(self) -> bool {
        self.has_status() && !matches!(self, Namespace | Node | Pod)
    }

    /// The path of the collection; in every namespace when `namespace` is empty.
    pub fn collection_path(self, namespace: &str) -> String {
        let (version, plural) = (self.api_version(), self.plural());
        let root = if version == "v1" { "api" } else { "apis" };
        match namespace {
            "" => format!("/{root}/{version}/{plural}"),
            _ => format!("/{root}/{version}/namespaces/{namespace}/{plural}"),
        }
    }

    pub fn path(self, (namespace, name): &Key) -> String {
        format!("{}/{name}", self.collection_path(namespace))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, IntoStaticStr)]
#[strum(serialize_all = "lowercase")]
pub enum Verb {
    Get,
    List,
    Watch,
    Create,
    Update,
    Patch,
    Delete,
}

impl Verb {
    pub fn is_write(self) -> bool {
        !matches!(self, Self::Get | Self::List | Self::Watch)
    }

    /// As RBAC spells it.
    pub fn name(self) -> &'static str {
        self.into()
    }
}
