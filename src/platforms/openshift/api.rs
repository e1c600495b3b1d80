//! OpenShift as a `Platform`.

use std::sync::LazyLock;

use serde_json::json;

use super::operators::{OPERATOR, OWN_OPERATOR};
use super::pools::POOL;
use super::{
    API_SERVER_BUDGET, API_SERVER_PODS, CLUSTER_OPERATORS, CLUSTER_VERSION, DisruptionBudget,
    ETCD_BUDGET, ETCD_STATUS, INFRASTRUCTURE, MACHINE_CONFIG_POOLS, etcd, operators, own_operator,
    pools,
};
use crate::cluster::effect::Write;
use crate::cluster::objects::{Collection, Node};
use crate::cluster::snapshot::{Snapshot, Source};
use crate::journal::{EtcdProblem, HealthProblem, Inventory};
use crate::platforms::kubeadm::{CONTROL_PLANE_ROLE, MASTER_ROLE};
use crate::platforms::{AuditScope, NodeRole, OwnStatus, Platform, PlatformApi, PlatformDetails};

pub const ARBITER_ROLE: &str = "node-role.kubernetes.io/arbiter";

const ETCD_NAMESPACE: &str = "openshift-etcd";
const EXEMPT_FROM_AUDIT: [&str; 3] = [
    "openshift-security/splunkforwarder-ds",
    "openshift-validation-webhook/validation-webhook",
    "openshift-multus/cni-sysctl-allowlist-ds",
];
const EXEMPT_WHEN_HOSTED: [&str; 2] =
    ["openshift-multus/multus-admission-controller", "openshift-sdn/sdn-controller"];

static DETAILS: LazyLock<PlatformDetails> = LazyLock::new(|| {
    let all = [&*CLUSTER_VERSION, &CLUSTER_OPERATORS, &MACHINE_CONFIG_POOLS, &INFRASTRUCTURE];
    let optional = [CLUSTER_OPERATORS.clone(), MACHINE_CONFIG_POOLS.clone()];
    let for_etcd = [ETCD_STATUS.clone(), ETCD_BUDGET.clone()];
    let for_api_servers = [API_SERVER_PODS.clone(), API_SERVER_BUDGET.clone()];
    let daemons = Collection::PODS.within("openshift-machine-config-operator");
    PlatformDetails {
        identity: CLUSTER_VERSION.clone(),
        cluster_id_field: "/spec/clusterID",
        sources: [&all.map(Source::clone)[..], &for_etcd, &for_api_servers].concat(),
        optional_sources: [optional, for_etcd, for_api_servers.clone()].concat(),
        api_server_sources: for_api_servers.into(),
        audit_source: INFRASTRUCTURE.clone(),
        node_updater: "the machine-config operator",
        node_updater_component: "machine-config",
        api_components: &["kube-apiserver", "etcd"],
        ingress_components: &["ingress", "network", "dns"],
        etcd_pods: Collection::PODS.within(ETCD_NAMESPACE).labelled("app=etcd"),
        node_pods: (daemons.labelled("k8s-app=machine-config-daemon"), "machine-config-daemon"),
        namespace_metadata: json!({
            "labels": {"security.openshift.io/scc.podSecurityLabelSync": "false"},
            // The default node selector would keep pods off the masters.
            "annotations": {"openshift.io/node-selector": ""},
        }),
        namespace_not_ready: "openshift.io/sa.scc",
        privileged_pod_remedy: (
            "security context constraint",
            "run `oc adm policy add-scc-to-user privileged` for the user or service account of the drill",
        ),
        release_annotations: "include.release.openshift.io/",
        own_status: CLUSTER_OPERATORS.collection.clone().named(OWN_OPERATOR),
    }
});

fn machine_config_annotation<'a>(node: &'a Node, key: &str) -> Option<&'a str> {
    node.metadata.annotation(&format!("machineconfiguration.openshift.io/{key}"))
}

pub struct OpenShift;

impl Platform for OpenShift {
    fn role_labels(&self) -> &'static [(&'static str, NodeRole)] {
        use NodeRole::{Arbiter, Master};
        &[(CONTROL_PLANE_ROLE, Master), (MASTER_ROLE, Master), (ARBITER_ROLE, Arbiter)]
    }

    fn max_etcd_voters(&self, snapshot: &Snapshot, _: &[&Node]) -> Option<usize> {
        match snapshot.control_plane_topology()? {
            "SingleReplica" => Some(1),
            "DualReplica" => Some(2),
            _ => None,
        }
    }

    /// That container's environment names every member, and etcdctl refuses a flag that contradicts it.
    fn etcdctl_invocation(&self, pod: &serde_json::Value) -> Option<(String, Vec<String>)> {
        (pod["metadata"]["namespace"] == ETCD_NAMESPACE).then(|| ("etcdctl".to_owned(), Vec::new()))
    }

    fn operator_api(&self) -> Option<&'static dyn PlatformApi> {
        Some(&Self)
    }
}

impl PlatformApi for OpenShift {
    fn details(&self) -> &'static PlatformDetails {
        &DETAILS
    }

    fn add_to_inventory(&self, snapshot: &Snapshot, inventory: &mut Inventory) {
        inventory.etcd_reports.extend(etcd::existing_report_names(snapshot));
        let operators = operators::inventory_entries(snapshot, inventory.whole_platform);
        let pools = pools::inventory_entries(snapshot, inventory);
        inventory.objects.extend([(OPERATOR.to_owned(), operators), (POOL.to_owned(), pools)]);
    }

    fn etcd_problems(&self, snapshot: &Snapshot, inventory: &Inventory) -> Vec<EtcdProblem> {
        etcd::problems(snapshot, inventory)
    }

    fn object_problems(&self, snapshot: &Snapshot, inventory: &Inventory) -> Vec<HealthProblem> {
        [operators::problems(snapshot, inventory), pools::problems(snapshot, inventory)].concat()
    }

    fn is_updating_node(&self, node: &Node) -> bool {
        let value = |key| machine_config_annotation(node, key);
        value("desiredConfig") != value("currentConfig")
            || value("state").is_some_and(|state| state != "Done")
            || value("desiredDrain").is_some_and(|drain| drain.starts_with("drain-"))
            || value("post-config-action") == Some("Rebooting")
    }

    fn may_update_a_master(&self, snapshot: &Snapshot) -> bool {
        let operator = snapshot.cluster_operator(DETAILS.node_updater_component);
        let mut pools =
            snapshot.machine_config_pools().filter(|pool| pool.is_of_the_control_plane());
        operator.is_some_and(|operator| operator.status.conditions.is_true("Progressing"))
            || pools.any(|pool| pool.status.conditions.is_true("Updating"))
    }

    fn may_restart_an_api_server(&self, snapshot: &Snapshot) -> bool {
        let operator = snapshot.cluster_operator("kube-apiserver");
        operator.is_some_and(|operator| operator.status.conditions.is_true("Progressing"))
    }

    fn api_server_count_if_tight(&self, snapshot: &Snapshot) -> Option<usize> {
        let budget = &snapshot.first_object::<DisruptionBudget>(&API_SERVER_BUDGET)?.status;
        (budget.disruptions_allowed < 1).then_some(budget.current_healthy)
    }

    fn node_config_name<'a>(&self, node: &'a Node) -> Option<&'a str> {
        machine_config_annotation(node, "currentConfig")
    }

    fn audit_scope(&self, snapshot: &Snapshot) -> AuditScope {
        let hosted = snapshot.control_plane_topology() == Some("External");
        let exempt = EXEMPT_WHEN_HOSTED.into_iter().filter(|_| hosted).chain(EXEMPT_FROM_AUDIT);
        AuditScope {
            namespaces: vec!["openshift-*".to_owned()],
            exemptions: exempt.map(str::to_owned).collect(),
            conditional_exemptions: EXEMPT_WHEN_HOSTED.map(str::to_owned).into(),
        }
    }

    fn publish_operator_write(&self, snapshot: &Snapshot, status: OwnStatus) -> Option<Write> {
        own_operator::create_or_update_write(snapshot.cluster_operator(OWN_OPERATOR), status)
    }
}
