//! The interface of a distribution of Kubernetes.

use jiff::Timestamp;
use serde_json::Value;

use crate::cluster::effect::Write;
use crate::cluster::objects::{Collection, Node};
use crate::cluster::snapshot::{Snapshot, Source};
use crate::journal::{EtcdProblem, HealthProblem, Inventory};

pub trait Platform: Sync {
    /// The labels that put a node in the control plane.
    fn role_labels(&self) -> &'static [(&'static str, NodeRole)];

    /// The maximum number of voters, if the platform sets one. `assumed_voters` holds the masters
    /// if nothing shows which nodes vote, and is otherwise empty.
    fn max_etcd_voters(&self, _snapshot: &Snapshot, _assumed_voters: &[&Node]) -> Option<usize> {
        None
    }

    /// If this is one of the platform's etcd pods: its container with etcdctl, and the flags that this needs.
    fn etcdctl_invocation(&self, _pod: &Value) -> Option<(String, Vec<String>)> {
        None
    }

    fn operator_api(&self) -> Option<&'static dyn PlatformApi> {
        None
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum NodeRole {
    /// Runs an API server, and votes unless something shows that other nodes do.
    Master,
    /// A master with a vendor's own label. If such a node is unhealthy at the start, the guard
    /// holds faults, but the preflight does not refuse the drill.
    VendorMaster,
    /// Votes. Where this role is in use, a master without it does not.
    Etcd,
    /// Votes beside the masters, and runs no API server.
    Arbiter,
}

/// For a platform with operators of its own, which report on its health and update its nodes.
pub trait PlatformApi: Platform {
    fn details(&self) -> &'static PlatformDetails;

    /// Adds the platform's own objects, and the names of its reports on etcd, to the inventory.
    fn add_to_inventory(&self, snapshot: &Snapshot, inventory: &mut Inventory);

    fn etcd_problems(&self, snapshot: &Snapshot, inventory: &Inventory) -> Vec<EtcdProblem>;

    fn object_problems(&self, snapshot: &Snapshot, inventory: &Inventory) -> Vec<HealthProblem>;

    /// Whether the platform may drain or restart this node at any moment.
    fn is_updating_node(&self, node: &Node) -> bool;

    fn may_update_a_master(&self, snapshot: &Snapshot) -> bool;

    /// Whether the platform may stop an API server at any moment, while its node stays Ready.
    fn may_restart_an_api_server(&self, snapshot: &Snapshot) -> bool;

    /// How many API servers serve, if the platform's own probes find that none can be spared.
    fn api_server_count_if_tight(&self, snapshot: &Snapshot) -> Option<usize>;

    fn node_config_name<'a>(&self, node: &'a Node) -> Option<&'a str>;

    fn audit_scope(&self, snapshot: &Snapshot) -> AuditScope;

    /// For `publishOperator`: the write that brings our status object up to date, if one is needed.
    fn publish_operator_write(&self, snapshot: &Snapshot, status: OwnStatus) -> Option<Write>;
}

/// The fixed facts about a platform that has an API of its own.
pub struct PlatformDetails {
    /// An object that clusters of this platform have, and others do not.
    pub identity: Source,
    /// Where that object holds the cluster's ID, as a JSON pointer.
    pub cluster_id_field: &'static str,
    /// What every drill watches.
    pub sources: Vec<Source>,
    /// Those of `sources` that a drill without faults can do without.
    pub optional_sources: Vec<Source>,
    /// Those of `sources` that tell of the API servers.
    pub api_server_sources: Vec<Source>,
    /// What `audit_scope` depends on.
    pub audit_source: Source,
    /// The operator that updates nodes: its name in messages, and as a component of an upgrade.
    pub node_updater: &'static str,
    pub node_updater_component: &'static str,
    /// The components whose update is the likeliest cause of an API outage, and of an HTTP outage.
    pub api_components: &'static [&'static str],
    pub ingress_components: &'static [&'static str],
    pub etcd_pods: Collection,
    /// Pods that run on every node, and their container whose image has a shell.
    pub node_pods: (Collection, &'static str),
    /// What a namespace needs in its metadata for privileged pods to run on masters.
    pub namespace_metadata: Value,
    /// A pod refused with this text was refused because its namespace is still being set up.
    pub namespace_not_ready: &'static str,
    /// Text in the refusal of a privileged pod, and the remedy for it.
    pub privileged_pod_remedy: (&'static str, &'static str),
    /// How the annotations begin that mark an object as part of a release.
    pub release_annotations: &'static str,
    /// The object that `publishOperator` keeps.
    pub own_status: Collection,
}

/// What `publishOperator` shows of this process.
pub struct OwnStatus<'a> {
    pub version: &'a str,
    pub problem: Option<&'a str>,
    pub now: Timestamp,
}

/// The DaemonSets that the audit applies to. In each list, a final `*` matches any ending.
#[derive(Debug, Clone, Default)]
pub struct AuditScope {
    pub namespaces: Vec<String>,
    /// Each is `NAMESPACE/NAME`.
    pub exemptions: Vec<String>,
    /// The DaemonSets whose exemption depends on the platform's `audit_source`.
    pub conditional_exemptions: Vec<String>,
}
