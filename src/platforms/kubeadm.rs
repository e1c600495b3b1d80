//! kubeadm, whose labels and static pods most other distributions use too.

use std::sync::LazyLock;

use serde_json::Value;

use super::{NodeRole, Platform};
use crate::cluster::objects::{Collection, Pod};
use crate::cluster::snapshot::{Source, SourcePurpose};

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

pub fn etcd_flag<'a>(pod: &'a Value, flag: &str) -> Option<&'a str> {
    let container = pod["spec"]["containers"]
        .as_array()?
        .iter()
        .find(|container| container["name"] == "etcd")?;
    let words =
        ["command", "args"].into_iter().filter_map(|key| container[key].as_array()).flatten();
    words
        .filter_map(Value::as_str)
        .find_map(|word| word.strip_prefix("--")?.strip_prefix(flag)?.strip_prefix('='))
}

pub struct Kubeadm;

impl Platform for Kubeadm {
    fn role_labels(&self) -> &'static [(&'static str, NodeRole)] {
        &[(CONTROL_PLANE_ROLE, NodeRole::Master), (MASTER_ROLE, NodeRole::Master)]
    }

    /// The member's own certificate also serves as a client's.
    fn etcdctl_invocation(&self, pod: &Value) -> Option<(String, Vec<String>)> {
        let url = etcd_flag(pod, "advertise-client-urls")?.split(',').next()?;
        let files = [("cacert", "trusted-ca-file"), ("cert", "cert-file"), ("key", "key-file")];
        let files = files.into_iter().filter_map(|(flag, server_flag)| {
            Some(format!("--{flag}={}", etcd_flag(pod, server_flag)?))
        });
        Some(("etcd".to_owned(), files.chain([format!("--endpoints={url}")]).collect()))
    }
}
