//! MicroK8s, which keeps its state in dqlite.

use super::{NodeRole, Platform};
use crate::cluster::objects::Node;
use crate::cluster::snapshot::Snapshot;

const ROLE: &str = "node.kubernetes.io/microk8s-controlplane";
/// dqlite has at most three voters, and the Kubernetes API does not say which nodes they are.
const DQLITE_VOTERS: usize = 3;

pub struct MicroK8s;

impl Platform for MicroK8s {
    fn role_labels(&self) -> &'static [(&'static str, NodeRole)] {
        &[(ROLE, NodeRole::VendorMaster)]
    }

    fn max_etcd_voters(&self, _: &Snapshot, assumed_voters: &[&Node]) -> Option<usize> {
        assumed_voters.iter().any(|node| node.has_role(ROLE)).then_some(DQLITE_VOTERS)
    }
}
