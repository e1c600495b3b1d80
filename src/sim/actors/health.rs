//! The simulator's own health checks, which are independent of the product's.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde_json::Value;

use super::hardware::Role;
use super::operators::operator_names;
use super::seed::{PLATFORM_DAEMONS, SELECTED_PREFIX};
use super::work_queue::WorkQueue;
use super::workload_objects::{is_available, replicas};
use super::world::{Actor, World};
use super::{etcd, machine_config};
use crate::sim::json::{Key, ObjectJsonExt, images, key};
use crate::sim::kinds::Kind;
use crate::sim::setup::WorkloadSeed;

pub fn seeded_workloads(world: &World) -> impl Iterator<Item = (Kind, &WorkloadSeed, Arc<Value>)> {
    world.setup.workloads.iter().filter_map(|seed| {
        let kind = seed.workload_kind()?;
        Some((kind, seed, world.get(kind, &key(&seed.namespace, &seed.name))?))
    })
}

pub fn has_converged(world: &World) -> bool {
    (!world.runs_actor(Actor::VersionOperator) || has_release_converged(world))
        && seeded_workloads(world).all(|(kind, _, workload)| is_rolled_out(world, kind, &workload))
}

/// Whether the cluster has converged and every actor has made its first report.
pub fn is_ready(world: &World) -> bool {
    let daemons = PLATFORM_DAEMONS
        .map(|(namespace, name, ..)| world.get(Kind::DaemonSet, &key(namespace, name)));
    let budget = world.get(Kind::PodDisruptionBudget, &key(etcd::NAMESPACE, "etcd-guard-pdb"));
    let mut pods = world.list(Kind::Pod);
    pods.retain(|pod| pod.label("tier") == "control-plane");
    let bystander = |namespace: &String| world.get(Kind::Deployment, &key(namespace, "bystander"));
    let mut deployments = world.list(Kind::Deployment);
    deployments.retain(|deployment| deployment.name().starts_with(SELECTED_PREFIX));
    deployments.extend(world.setup.bystanders.iter().filter_map(bystander));
    let is_up = |node: &Arc<Value>| node.is("Ready") || world.machine(node.name()).is_none();
    has_converged(world)
        && deployments.iter().all(|deployment| is_rolled_out(world, Kind::Deployment, deployment))
        && world.list(Kind::Node).iter().all(is_up)
        && pods.iter().all(|pod| pod.is("Ready"))
        && daemons.iter().flatten().all(|daemon| is_rolled_out(world, Kind::DaemonSet, daemon))
        && world.list(Kind::Etcd).iter().all(|etcd| etcd.is("EtcdMembersAvailable"))
        && budget.is_none_or(|budget| budget["status"]["disruptionsAllowed"].int() > 0)
}

fn has_release_converged(world: &World) -> bool {
    let Some(cluster) = world.get_unscoped(Kind::ClusterVersion, "version") else { return false };
    let latest = &cluster["status"]["history"][0];
    let healthy = |name: &str| {
        world.get_unscoped(Kind::ClusterOperator, name).is_some_and(|operator| {
            operator.is("Available") && !operator.is("Degraded") && !operator.is("Progressing")
        })
    };
    let settled = |pool: &Arc<Value>| {
        pool["spec"]["paused"] == true
            || machine_config::has_version(pool, latest["version"].text())
    };
    latest["state"] == "Completed"
        && operator_names().all(healthy)
        && world.list(Kind::MachineConfigPool).iter().all(settled)
}

pub fn pods_of(world: &World, kind: Kind, workload: &Value) -> Vec<Arc<Value>> {
    if kind != Kind::Deployment {
        return world.owned_by(Kind::Pod, workload);
    }
    let sets = world.owned_by(Kind::ReplicaSet, workload);
    sets.iter().flat_map(|set| world.owned_by(Kind::Pod, set)).collect()
}

fn is_rolled_out(world: &World, kind: Kind, workload: &Value) -> bool {
    let status = &workload["status"];
    let (desired, reported) = match kind {
        Kind::DaemonSet => (status["desiredNumberScheduled"].int(), &status["numberAvailable"]),
        _ => (replicas(workload), &status["availableReplicas"]),
    };
    let template = &workload["spec"]["template"]["spec"];
    let mut pods = pods_of(world, kind, workload);
    // A terminating pod that has been replaced does not matter, unless it runs another image.
    pods.retain(|pod| !(pod.terminating() && images(&pod["spec"]).eq(images(template))));
    status["observedGeneration"] == workload["metadata"]["generation"]
        && [reported.int(), pods.len() as i64] == [desired; 2]
        && pods.iter().all(|pod| is_available(pod) && images(&pod["spec"]).eq(images(template)))
}

/// The seeded workloads that no pod serves, with the nodes of their pods.
#[derive(Default)]
pub struct SiteMonitor(BTreeMap<(Kind, Key), Vec<String>>);

impl SiteMonitor {
    /// None while the site is up. Otherwise the nodes that should have been serving it.
    pub fn unserved_nodes(&mut self, world: &World, changed: &WorkQueue) -> Option<Vec<String>> {
        let serves = |node: &str| world.machine(node).is_some_and(|machine| machine.serves());
        if world.setup.workloads.is_empty() {
            let hosts = if world.setup.topology.workers == 0 { Role::Master } else { Role::Worker };
            let machines =
                world.machines().into_iter().filter(|(_, machine)| machine.role == hosts);
            let routers: Vec<_> = machines.map(|(name, _)| name).take(2).collect();
            return (!routers.iter().any(|node| serves(node))).then_some(routers);
        }
        for kind in Kind::WORKLOADS {
            for key in changed.take_due(kind) {
                let is_its_seed = |seed: &WorkloadSeed| {
                    seed.name == key.1 && seed.namespace == key.0 && seed.kind == kind.name()
                };
                let workload =
                    world.get(kind, &key).filter(|_| world.setup.workloads.iter().any(is_its_seed));
                let node = |pod: &Arc<Value>| pod["spec"]["nodeName"].text().to_owned();
                let pods = workload.map(|workload| pods_of(world, kind, &workload));
                let is_serving = |pod: &Arc<Value>| is_available(pod) && serves(&node(pod));
                match pods.filter(|pods| !pods.iter().any(is_serving)) {
                    Some(pods) => self.0.insert((kind, key), pods.iter().map(node).collect()),
                    None => self.0.remove(&(kind, key)),
                };
            }
        }
        self.0.values().next().cloned()
    }
}
