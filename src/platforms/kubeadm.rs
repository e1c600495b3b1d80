//! kubeadm, whose labels and static pods most other distributions use too.

use std::sync::LazyLock;

use super::platform::{NodeRole, Platform};
use crate::objects::{Collection, Pod};
use crate::snapshot::{Source, SourcePurpose};

pub const CONTROL_PLANE_ROLE: &str = "node-role.kubernetes.io/control-plane";
pub const MASTER_ROLE: &str = "node-role.kubernetes.io/master";

pub static ETCD_PODS: LazyLock<Source> =
    LazyLock::new(|| static_pods(SourcePurpose::EtcdPods, "component=etcd", "etcd's pods"));
pub static API_SERVER_PODS: LazyLock<Source> = LazyLock::new(|| {
    static_pods(SourcePurpose::ApiServerPods, "component=kube-apiserver", "the API servers' pods")
});

fn static_pods(purpose: SourcePurpose, selector: &str, label: &'static str) -> Source {
    Source::new::<Pod>(purpose, Collection::PODS.within("kube-system").labelled(selector), label)
}

pub struct Kubeadm;

impl Platform for Kubeadm {
    fn roles(&self) -> &'static [(&'static str, NodeRole)] {
        &[(CONTROL_PLANE_ROLE, NodeRole::Master), (MASTER_ROLE, NodeRole::Master)]
    }
}
