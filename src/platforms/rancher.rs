//! k3s, RKE and RKE2. They label their etcd nodes, which need not be the masters.

use serde_json::Value;

use super::kubeadm::etcd_flag;
use super::{NodeRole, Platform};

pub struct Rancher;

impl Platform for Rancher {
    fn role_labels(&self) -> &'static [(&'static str, NodeRole)] {
        &[
            ("node-role.kubernetes.io/etcd", NodeRole::Etcd),
            ("node-role.kubernetes.io/controlplane", NodeRole::VendorMaster),
        ]
    }

    /// RKE2's pods keep etcd's flags in a file, and mount the certificates from beside it.
    fn etcdctl_invocation(&self, pod: &Value) -> Option<(String, Vec<String>)> {
        let server = etcd_flag(pod, "config-file")?.strip_suffix("/db/etcd/config")?;
        let files = [
            ("cacert", "server-ca.crt"),
            ("cert", "server-client.crt"),
            ("key", "server-client.key"),
        ];
        let files = files.map(|(flag, file)| format!("--{flag}={server}/tls/etcd/{file}"));
        let endpoints = "--endpoints=https://127.0.0.1:2379".to_owned();
        Some(("etcd".to_owned(), files.into_iter().chain([endpoints]).collect()))
    }
}
