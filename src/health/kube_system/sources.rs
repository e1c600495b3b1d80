//! What is read of kube-system.

use std::sync::LazyLock;

use crate::cluster::objects::{Collection, LeaseRenewal, SystemPod, WorkloadKind, WorkloadObject};
use crate::cluster::snapshot::{Source, SourcePurpose};

pub const KUBE_SYSTEM: &str = "kube-system";

pub static SYSTEM_PODS: LazyLock<Source> = LazyLock::new(|| {
    let pods = Collection::PODS.within(KUBE_SYSTEM);
    Source::new::<SystemPod>(SourcePurpose::SystemPods, pods, "the pods in {namespace}")
});

pub static SYSTEM_WORKLOADS: LazyLock<[(WorkloadKind, Source); 3]> = LazyLock::new(|| {
    [WorkloadKind::Deployment, WorkloadKind::StatefulSet, WorkloadKind::DaemonSet].map(|kind| {
        let all = kind.collection().within(KUBE_SYSTEM);
        let label = "the {kind}s in {namespace}";
        (kind, Source::new::<WorkloadObject>(SourcePurpose::SystemWorkloads, all, label))
    })
});

/// Like the nodes' leases, they are read at the end of a settle period and not watched.
pub static LEADER_LEASES: LazyLock<[Source; 2]> = LazyLock::new(|| {
    ["kube-controller-manager", "kube-scheduler"].map(|name| {
        let lease = Collection::LEASES.within(KUBE_SYSTEM).named(name);
        Source::new::<LeaseRenewal>(SourcePurpose::NodeLease, lease, "Lease {name}")
    })
});
