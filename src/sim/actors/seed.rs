//! The objects that a cluster starts with. The actors fill in their statuses.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use super::hardware::Role;
use super::operators::operator_names;
use super::releases::FIRST_VERSION;
use super::world::{Actor, World};
use super::{etcd, machine_config, nodes};
use crate::sim::api::selector::labels_matching;
use crate::sim::json::ObjectJsonExt;
use crate::sim::kinds::Kind;
use crate::sim::setup::{Flavour, WorkloadSeed};

/// Each DaemonSet's namespace and name, then the name and value of its rolling update's limit.
pub const PLATFORM_DAEMONS: [(&str, &str, &str, &str); 3] = [
    ("openshift-machine-config-operator", "machine-config-daemon", "maxUnavailable", "10%"),
    ("openshift-dns", "dns-default", "maxSurge", "10%"),
    ("openshift-image-registry", "node-ca", "maxUnavailable", "33%"),
];

/// How the names of the Deployments for `Setup::selected_pods` begin.
pub const SELECTED_PREFIX: &str = "selected-";

pub async fn create_objects(world: &World) {
    let setup = &world.setup;
    let mut namespaces = BTreeSet::from(["default", "kube-system", nodes::LEASE_NAMESPACE]);
    namespaces.extend(world.setup.workloads.iter().map(|seed| seed.namespace.as_str()));
    namespaces.extend(setup.namespaces.iter().chain(&setup.bystanders).map(String::as_str));
    if world.is_openshift() {
        namespaces.extend([
            "openshift-cluster-version",
            "openshift-kube-apiserver",
            etcd::NAMESPACE,
        ]);
        namespaces.extend(PLATFORM_DAEMONS.map(|daemon| daemon.0));
    }
    let fault_targets = setup.leases.iter().chain(&setup.selected_pods);
    namespaces.extend(fault_targets.map(|(namespace, _)| namespace.as_str()));
    for name in namespaces {
        world.create(Kind::Namespace, json!({"metadata": {"name": name}})).await;
    }
    for namespace in &world.setup.namespaces {
        let metadata = json!({"namespace": namespace, "name": "settings"});
        let map = json!({"metadata": metadata, "data": {"greeting": "hello"}});
        world.create(Kind::ConfigMap, map).await;
    }
    for (name, machine) in world.machines() {
        let mut node = nodes::new_node(world, &name, &machine);
        if world.runs_actor(Actor::MachineConfig) {
            let config = machine_config::config_name(machine.role.name(), FIRST_VERSION);
            machine_config::mark_updated(&mut node, &config);
        }
        world.create(Kind::Node, node).await;
        if world.setup.flavour == Flavour::Kubeadm && machine.is_voter() {
            for component in ["etcd", "kube-apiserver"] {
                world.create(Kind::Pod, static_pod(component, &name)).await;
            }
        }
        if world.is_openshift() && world.setup.shows_etcd_pods && machine.is_voter() {
            let mut pod = static_pod("etcd", &name);
            let metadata = json!({"namespace": etcd::NAMESPACE, "labels": {"app": "etcd"}});
            json_patch::merge(pod.path_mut(&["metadata"]), &metadata);
            world.create(Kind::Pod, pod).await;
        }
    }
    if world.is_openshift() {
        create_openshift_objects(world).await;
    }
    for namespace in &world.setup.bystanders {
        let seed = WorkloadSeed {
            namespace: namespace.clone(),
            name: "bystander".into(),
            ..<_>::default()
        };
        world.create(Kind::Deployment, build_workload(Kind::Deployment, &seed)).await;
    }
    for (number, (namespace, selector)) in world.setup.selected_pods.iter().enumerate() {
        let seed = WorkloadSeed {
            namespace: namespace.clone(),
            name: format!("{SELECTED_PREFIX}{number}"),
            replicas: 3,
            ..<_>::default()
        };
        let mut deployment = build_workload(Kind::Deployment, &seed);
        let labels = labels_matching(selector);
        let spec = json!({"selector": {"matchLabels": labels}, "template": {"metadata": {"labels": labels}}});
        json_patch::merge(deployment.path_mut(&["spec"]), &spec);
        world.create(Kind::Deployment, deployment).await;
    }
    for seed in &world.setup.workloads {
        match seed.workload_kind() {
            Some(kind) => world.create(kind, build_workload(kind, seed)).await,
            None => world.note_refused_write(format!("{:?} is no kind of workload", seed.kind)),
        }
    }
}

async fn create_openshift_objects(world: &World) {
    let named = |name: &str, spec: Value| json!({"metadata": {"name": name}, "spec": spec});
    if world.runs_actor(Actor::VersionOperator) {
        let spec = json!({"clusterID": world.setup.cluster_id, "channel": "stable-4.20"});
        world.create(Kind::ClusterVersion, named("version", spec)).await;
        for name in operator_names() {
            let mut operator = named(name, json!({}));
            let included = "include.release.openshift.io/self-managed-high-availability";
            *operator.path_mut(&["metadata", "annotations", included]) = "true".into();
            world.create(Kind::ClusterOperator, operator).await;
        }
        world.create(Kind::Infrastructure, named("cluster", json!({}))).await;
        let describe = |infrastructure: &mut Value| {
            *infrastructure.path_mut(&["status", "controlPlaneTopology"]) =
                control_plane_topology(world).into();
        };
        if let Some(infrastructure) = world.get_unscoped(Kind::Infrastructure, "cluster") {
            world.update_status(Kind::Infrastructure, &infrastructure, describe).await;
        }
    }
    if world.runs_actor(Actor::MachineConfig) {
        let present = |role: &Role| *role != Role::Arbiter || world.setup.topology.arbiter;
        for pool in Role::ALL.into_iter().filter(present).map(Role::name) {
            let spec = json!({
                "paused": false,
                "configuration": {"name": machine_config::config_name(pool, FIRST_VERSION)},
                "nodeSelector": {"matchLabels": {format!("node-role.kubernetes.io/{pool}"): ""}},
            });
            world.create(Kind::MachineConfigPool, named(pool, spec)).await;
        }
    }
    if world.runs_actor(Actor::Etcd) {
        world.create(Kind::Etcd, named("cluster", json!({"managementState": "Managed"}))).await;
        if let voters @ 2.. = etcd::voters(world).len() {
            let budget = json!({
                "metadata": {"namespace": etcd::NAMESPACE, "name": "etcd-guard-pdb"},
                "spec": {"minAvailable": voters - 1, "selector": {"matchLabels": {"app": "guard"}}},
            });
            world.create(Kind::PodDisruptionBudget, budget).await;
        }
    }
    if world.runs_actor(Actor::Kubelet) {
        for daemon in PLATFORM_DAEMONS {
            world.create(Kind::DaemonSet, platform_daemon_set(daemon)).await;
        }
    }
}

fn control_plane_topology(world: &World) -> &'static str {
    match (world.setup.topology.masters, world.setup.topology.arbiter) {
        (0, _) => "External",
        (_, true) => "HighlyAvailableArbiter",
        (1, _) => "SingleReplica",
        (2, _) => "DualReplica",
        _ => "HighlyAvailable",
    }
}

fn static_pod(component: &str, node: &str) -> Value {
    let labels = json!({"component": component, "tier": "control-plane"});
    let mut container =
        json!({"name": component, "image": format!("registry.example/{component}:1")});
    container.put(
        "args",
        (component == "etcd").then(|| json!(["--advertise-client-urls=https://127.0.0.1:2379"])),
    );
    let name = format!("{component}-{node}");
    json!({
        "metadata": {"namespace": "kube-system", "name": name, "labels": labels},
        "spec": {"nodeName": node, "containers": [container]},
    })
}

fn with_template(namespace: &str, name: &str, labels: &Value, pod: &Value) -> Value {
    json!({
        "metadata": {"namespace": namespace, "name": name},
        "spec": {
            "selector": {"matchLabels": labels},
            "template": {"metadata": {"labels": labels}, "spec": pod},
        },
    })
}

fn platform_daemon_set((namespace, name, limit, amount): (&str, &str, &str, &str)) -> Value {
    let pod = json!({
        "tolerations": [{"operator": "Exists"}],
        "containers": [{"name": name, "image": format!("registry.example/{name}:1")}],
    });
    let mut rolling = json!({"maxSurge": 0, "maxUnavailable": 0});
    rolling.put(limit, amount);
    let mut set = with_template(namespace, name, &json!({"k8s-app": name}), &pod);
    let strategy = json!({"type": "RollingUpdate", "rollingUpdate": rolling});
    set.path_mut(&["spec"]).put("updateStrategy", strategy);
    set
}

/// Builds a workload, with the defaults that a real server would fill in.
pub fn build_workload(kind: Kind, seed: &WorkloadSeed) -> Value {
    let container = |name| json!({"name": name, "image": WorkloadSeed::FIRST_IMAGE});
    let pod = json!({"containers": Vec::from_iter(seed.containers.iter().map(container))});
    let mut workload = with_template(&seed.namespace, &seed.name, &json!({"app": seed.name}), &pod);
    let spec = workload.path_mut(&["spec"]);
    let (field, rolling) = match kind {
        Kind::Deployment => {
            spec.put("progressDeadlineSeconds", seed.progress_deadline_seconds);
            ("strategy", json!({"maxSurge": "25%", "maxUnavailable": "25%"}))
        }
        Kind::StatefulSet => {
            spec.put("podManagementPolicy", "OrderedReady");
            ("updateStrategy", json!({"partition": 0}))
        }
        _ => ("updateStrategy", json!({"maxSurge": 0, "maxUnavailable": 1})),
    };
    let mut strategy = json!({"type": seed.strategy});
    strategy.put("rollingUpdate", (seed.strategy == "RollingUpdate").then_some(rolling));
    spec.put(field, strategy);
    spec.put("replicas", (kind != Kind::DaemonSet).then_some(seed.replicas));
    workload
}
