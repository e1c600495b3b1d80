//! Where OpenShift keeps its objects.

use std::sync::LazyLock;

use super::{
    ClusterOperator, ClusterVersion, DisruptionBudget, Etcd, Infrastructure, MachineConfigPool,
};
use crate::cluster::objects::{Collection, Pod};
use crate::cluster::snapshot::{Snapshot, Source, SourcePurpose};

const CONFIG: &str = "config.openshift.io";
const API_SERVER_NAMESPACE: &str = "openshift-kube-apiserver";
const BUDGETS: Collection =
    Collection::built_in::<k8s_openapi::api::policy::v1::PodDisruptionBudget>();

pub const CLUSTER_VERSIONS: Collection =
    Collection::new([CONFIG, "v1", "ClusterVersion", "clusterversions"]);

pub static CLUSTER_VERSION: LazyLock<Source> = LazyLock::new(|| {
    let version = CLUSTER_VERSIONS.named("version");
    Source::new::<ClusterVersion>(SourcePurpose::Progress, version, "the ClusterVersion")
        .saved_in("clusterversion")
});

pub static CLUSTER_OPERATORS: LazyLock<Source> = LazyLock::new(|| {
    let operators = Collection::new([CONFIG, "v1", "ClusterOperator", "clusteroperators"]);
    Source::new::<ClusterOperator>(SourcePurpose::Progress, operators, "the ClusterOperators")
        .saved_in("clusteroperators")
});

pub static MACHINE_CONFIG_POOLS: LazyLock<Source> = LazyLock::new(|| {
    let group = "machineconfiguration.openshift.io";
    let pools = Collection::new([group, "v1", "MachineConfigPool", "machineconfigpools"]);
    Source::new::<MachineConfigPool>(SourcePurpose::Health, pools, "the machine config pools")
        .saved_in("machineconfigpools")
});

pub static INFRASTRUCTURE: LazyLock<Source> = LazyLock::new(|| {
    let all = Collection::new([CONFIG, "v1", "Infrastructure", "infrastructures"]);
    Source::new::<Infrastructure>(SourcePurpose::Health, all.named("cluster"), "the Infrastructure")
        .saved_in("infrastructure")
});

pub static ETCD_STATUS: LazyLock<Source> = LazyLock::new(|| {
    let etcd = Collection::new(["operator.openshift.io", "v1", "Etcd", "etcds"]).named("cluster");
    Source::new::<Etcd>(SourcePurpose::Health, etcd, "etcd's status").saved_in("etcd")
});

pub static ETCD_BUDGET: LazyLock<Source> = LazyLock::new(|| {
    let budget = BUDGETS.within("openshift-etcd").named("etcd-guard-pdb");
    Source::new::<DisruptionBudget>(SourcePurpose::Health, budget, "etcd's disruption budget")
        .saved_in("etcd")
});

pub static API_SERVER_PODS: LazyLock<Source> = LazyLock::new(|| {
    let pods = Collection::PODS.within(API_SERVER_NAMESPACE).labelled("apiserver=true");
    Source::new::<Pod>(SourcePurpose::ApiServerPods, pods, "the API servers' pods")
});

pub static API_SERVER_BUDGET: LazyLock<Source> = LazyLock::new(|| {
    let budget = BUDGETS.within(API_SERVER_NAMESPACE).named("kube-apiserver-guard-pdb");
    let label = "the API servers' disruption budget";
    Source::new::<DisruptionBudget>(SourcePurpose::Health, budget, label)
});

impl Snapshot {
    pub fn cluster_version(&self) -> Option<&ClusterVersion> {
        self.first_object(&CLUSTER_VERSION)
    }

    pub fn cluster_operators(&self) -> impl Iterator<Item = &ClusterOperator> {
        self.all(&CLUSTER_OPERATORS)
    }

    pub fn cluster_operator(&self, name: &str) -> Option<&ClusterOperator> {
        self.get(&CLUSTER_OPERATORS, name)
    }

    pub fn machine_config_pools(&self) -> impl Iterator<Item = &MachineConfigPool> {
        self.all(&MACHINE_CONFIG_POOLS)
    }

    pub fn control_plane_topology(&self) -> Option<&str> {
        Some(&self.first_object::<Infrastructure>(&INFRASTRUCTURE)?.status.control_plane_topology)
    }
}
