//! k3s, RKE and RKE2. They label their etcd nodes, which need not be the masters.

use super::platform::{NodeRole, Platform};

pub struct Rancher;

impl Platform for Rancher {
    fn roles(&self) -> &'static [(&'static str, NodeRole)] {
        &[
            ("node-role.kubernetes.io/etcd", NodeRole::Etcd),
            ("node-role.kubernetes.io/controlplane", NodeRole::VendorMaster),
        ]
    }
}
