//! The simulator's own judgement of how the cluster is.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use serde_json::Value;

use super::{
    Actor, Role,
    controllers::{available, replicas},
    etcd, machine_config,
    operators::STAGES,
    seed::{PLATFORM_DAEMONS, RECREATED},
    world::World,
};
use crate::sim::{
    WorkloadSeed,
    json::{Json, images, key, unpinned},
    kinds::Kind,
};

pub fn seeded_workloads(world: &World) -> impl Iterator<Item = (Kind, &WorkloadSeed, Arc<Value>)> {
    world.setup.workloads.iter().filter_map(|seed| {
        let kind = Kind::WORKLOADS.into_iter().find(|kind| kind.name() == seed.kind)?;
        Some((kind, seed, world.get(kind, &key(&seed.namespace, &seed.name))?))
    })
}

pub fn converged(world: &World) -> bool {
    (!world.plays(Actor::VersionOperator) || release_converged(world))
        && seeded_workloads(world).all(|(kind, _, workload)| rolled_out(world, kind, &workload))
}

/// See `State::flaws`.
pub fn flaws(world: &World) -> BTreeSet<String> {
    let mut flaws = BTreeSet::new();
    for (name, machine) in world.machines().into_iter().filter(|(_, machine)| machine.votes()) {
        flaws.extend((!machine.serves()).then(|| format!("{name} is down")));
        flaws.extend(
            world.get(Kind::Node, &key("", &name)).is_none().then(|| format!("{name} is gone")),
        );
    }
    flaws.extend(world.orders.lock().stuck.iter().map(|name| format!("{name} is stuck")));
    let masters = world.get(Kind::MachineConfigPool, &key("", "master"));
    flaws.extend(
        masters
            .filter(|it| it["spec"]["paused"] == true)
            .map(|_| "the masters are paused".to_owned()),
    );
    for seed in &world.setup.workloads {
        let found = seeded_workloads(world).find(|(_, other, _)| other.name == seed.name);
        let intact = found.is_some_and(|(.., it)| {
            it.label(RECREATED).is_empty() && it["spec"]["paused"] != true && replicas(&it) > 0
        });
        flaws.extend((!intact).then(|| format!("{} is not what it was", seed.name)));
    }
    flaws
}

/// See `Moment::versions`.
pub fn versions(world: &World) -> BTreeMap<String, String> {
    if world.setup.workloads.is_empty() {
        let version = |name: &&str| {
            let operator = world.get(Kind::ClusterOperator, &key("", name))?;
            let own = operator["status"]["versions"].items().last()?;
            Some(((*name).to_owned(), own["version"].text().to_owned()))
        };
        return STAGES.iter().flat_map(|stage| stage.operators).filter_map(version).collect();
    }
    let pods = seeded_workloads(world).flat_map(|(kind, _, it)| pods_of(world, kind, &it));
    let image = |pod: Arc<Value>| {
        (pod.name().to_owned(), unpinned(pod["spec"]["containers"][0]["image"].text()).to_owned())
    };
    pods.filter(|pod| available(pod)).map(image).collect()
}

/// Converged, with every actor's first report in.
pub(super) fn ready(world: &World) -> bool {
    let mut daemons =
        PLATFORM_DAEMONS.iter().filter_map(|d| world.get(Kind::DaemonSet, &key(d.0, d.1)));
    let budget = world.get(Kind::PodDisruptionBudget, &key(etcd::NAMESPACE, "etcd-guard-pdb"));
    let mut pods = world.list(Kind::Pod);
    pods.retain(|pod| pod.label("tier") == "control-plane");
    converged(world)
        && world.list(Kind::Node).iter().all(|n| n.is("Ready") || world.machine(n.name()).is_none())
        && pods.iter().all(|pod| pod.is("Ready"))
        && daemons.all(|daemon| rolled_out(world, Kind::DaemonSet, &daemon))
        && world.list(Kind::Etcd).iter().all(|etcd| etcd.is("EtcdMembersAvailable"))
        && budget.is_none_or(|budget| budget["status"]["disruptionsAllowed"].int() > 0)
}

fn release_converged(world: &World) -> bool {
    let Some(cluster) = world.get(Kind::ClusterVersion, &key("", "version")) else { return false };
    let latest = &cluster["status"]["history"][0];
    let healthy = |name: &&str| {
        world.get(Kind::ClusterOperator, &key("", name)).is_some_and(|operator| {
            operator.is("Available") && !operator.is("Degraded") && !operator.is("Progressing")
        })
    };
    let settled = |pool: &Arc<Value>| {
        pool["spec"]["paused"] == true || machine_config::has(pool, latest["version"].text())
    };
    latest["state"] == "Completed"
        && STAGES.iter().flat_map(|stage| stage.operators).all(healthy)
        && world.list(Kind::MachineConfigPool).iter().all(settled)
}

fn pods_of(world: &World, kind: Kind, workload: &Value) -> Vec<Arc<Value>> {
    match kind {
        Kind::Deployment => {
            let sets = world.owned_by(Kind::ReplicaSet, workload);
            sets.iter().flat_map(|set| world.owned_by(Kind::Pod, set)).collect()
        }
        _ => world.owned_by(Kind::Pod, workload),
    }
}

fn rolled_out(world: &World, kind: Kind, workload: &Value) -> bool {
    let status = &workload["status"];
    let (desired, reported) = match kind {
        Kind::DaemonSet => {
            (status["desiredNumberScheduled"].int(), status["numberAvailable"].int())
        }
        _ => (replicas(workload), status["availableReplicas"].int()),
    };
    let template = &workload["spec"]["template"]["spec"];
    let pods = pods_of(world, kind, workload);
    status["observedGeneration"] == workload["metadata"]["generation"]
        && [reported, pods.len() as i64] == [desired; 2]
        && pods.iter().all(|pod| available(pod) && images(&pod["spec"]).eq(images(template)))
}

/// None while the site is up. Otherwise the nodes that should have been serving it.
pub fn site_down_for_want_of(world: &World) -> Option<Vec<String>> {
    let serves = |node: &str| world.machine(node).is_some_and(|machine| machine.serves());
    if world.setup.workloads.is_empty() {
        let hosts = if world.setup.topology.workers == 0 { Role::Master } else { Role::Worker };
        let machines = world.machines().into_iter().filter(|(_, machine)| machine.role == hosts);
        let routers: Vec<_> = machines.map(|(name, _)| name).take(2).collect();
        return (!routers.iter().any(|node| serves(node))).then_some(routers);
    }
    seeded_workloads(world).find_map(|(kind, _, workload)| {
        let pods = pods_of(world, kind, &workload);
        let node = |pod: &Arc<Value>| pod["spec"]["nodeName"].text().to_owned();
        let up = pods.iter().any(|pod| available(pod) && serves(&node(pod)));
        (!up).then(|| pods.iter().map(node).collect())
    })
}
