//! What is really wrong with the simulated cluster, and how far its upgrade has got.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use crate::mishap::RECREATED;
use serde_json::Value;
use upheaval::sim::actors::health::{pods_of, seeded_workloads};
use upheaval::sim::actors::operators::operator_names;
use upheaval::sim::actors::workload_objects::{is_available, replicas};
use upheaval::sim::actors::world::World;
use upheaval::sim::json::{ObjectJsonExt, without_digest};
use upheaval::sim::kinds::Kind;

/// See `State::flaws`.
pub fn flaws(world: &World) -> BTreeSet<String> {
    let mut flaws = BTreeSet::new();
    for (name, machine) in world.machines().into_iter().filter(|(_, machine)| machine.is_voter()) {
        flaws.extend((!machine.serves()).then(|| format!("{name} is down")));
        flaws.extend(
            world.get_unscoped(Kind::Node, &name).is_none().then(|| format!("{name} is gone")),
        );
    }
    flaws.extend(world.operator_targets.lock().stuck.iter().map(|name| format!("{name} is stuck")));
    let masters = world.get_unscoped(Kind::MachineConfigPool, "master");
    flaws.extend(
        masters
            .filter(|pool| pool["spec"]["paused"] == true)
            .map(|_| "the masters are paused".to_owned()),
    );
    for seed in &world.setup.workloads {
        let found = seeded_workloads(world).find(|(_, other, _)| other.name == seed.name);
        let intact = found.is_some_and(|(.., workload)| {
            workload.label(RECREATED).is_empty()
                && workload["spec"]["paused"] != true
                && replicas(&workload) > 0
        });
        flaws.extend((!intact).then(|| format!("{} is not what it was", seed.name)));
    }
    flaws
}

/// See `Moment::versions`.
pub fn versions(world: &World) -> BTreeMap<String, String> {
    if world.setup.workloads.is_empty() {
        let version = |name: &str| {
            let operator = world.get_unscoped(Kind::ClusterOperator, name)?;
            let own = operator["status"]["versions"].items().last()?;
            Some((name.to_owned(), own["version"].text().to_owned()))
        };
        return operator_names().filter_map(version).collect();
    }
    let pods =
        seeded_workloads(world).flat_map(|(kind, _, workload)| pods_of(world, kind, &workload));
    let image = |pod: Arc<Value>| {
        (
            pod.name().to_owned(),
            without_digest(pod["spec"]["containers"][0]["image"].text()).to_owned(),
        )
    };
    pods.filter(|pod| is_available(pod)).map(image).collect()
}
