//! What people, autoscalers and bad luck do to a cluster in mid-drill. None of it mends itself.

use serde_json::{Value, json};
use tokio::time::Instant;
use upheaval::sim::actors::hardware::MachinePhase;
use upheaval::sim::actors::seed;
use upheaval::sim::actors::world::{ChangeTopic, World};
use upheaval::sim::api::store::{Caller, Store};
use upheaval::sim::clock::{FOREVER, after};
use upheaval::sim::cluster::SimCluster;
use upheaval::sim::hooks::RebootCause;
use upheaval::sim::json::{Key, ObjectJsonExt, key};
use upheaval::sim::kinds::Kind;

/// The label on a workload that was deleted and created again.
pub const RECREATED: &str = "recreated";

/// Each names a node, an operator, a pool or a seeded workload.
#[derive(Clone, Debug, PartialEq, Eq, serde::Deserialize, serde::Serialize)]
pub enum Mishap {
    DeleteNode(String),
    /// The master's etcd member and API server stop, and its kubelet goes on.
    HangMember(String),
    /// It goes on working, and says `Progressing=True` for ever.
    StickOperator(String),
    PausePool(String),
    DeleteWorkload(String),
    /// Deletes the workload, and creates it as it first was.
    RecreateWorkload(String),
    /// Pauses a Deployment.
    PauseWorkload(String),
    Scale(String, u32),
    /// These two name a ConfigMap or a Secret, as `KIND/NAMESPACE/NAME`.
    DeleteObject(String),
    EmptyObject(String),
}

fn change_spec(store: &mut Store, kind: Kind, key: &Key, field: &str, value: Value) {
    change(store, kind, key, |object| *object.path_mut(&["spec", field]) = value);
}

/// Saves the object's next generation. Does nothing if the object is gone.
fn change(store: &mut Store, kind: Kind, key: &Key, edit: impl FnOnce(&mut Value)) {
    let Some(mut object) = store.entry(kind, key).map(|entry| entry.object.clone()) else { return };
    edit(&mut object);
    *object.path_mut(&["metadata", "generation"]) =
        (object["metadata"]["generation"].int() + 1).into();
    store.save(kind, object, Caller::Admin);
}

/// As `kubectl scale` does. An API server records who set the size.
fn scale(store: &mut Store, kind: Kind, key: &Key, replicas: u32) {
    change(store, kind, key, |object| {
        *object.path_mut(&["spec", "replicas"]) = replicas.into();
        *object.path_mut(&["metadata", "managedFields"]) = json!([{
            "manager": "kubectl", "operation": "Update", "subresource": "scale",
            "fieldsV1": {"f:spec": {"f:replicas": {}}},
        }]);
    });
}

/// Also deletes what the workload owns, as the garbage collector would.
fn delete_workload(store: &mut Store, kind: Kind, key: &Key) {
    store.remove(kind, key);
    for owned in [Kind::ReplicaSet, Kind::Pod] {
        store.remove_where(owned, |entry| entry.object.label("app") == key.1);
    }
}

/// The machine stays as if it were still starting. Does nothing to a machine that is not up.
fn hang_member(world: &World, node: &str) {
    if let Some(machine) = world
        .hardware
        .lock()
        .machines
        .get_mut(node)
        .filter(|machine| machine.phase == MachinePhase::Up)
    {
        machine.phase = MachinePhase::Starting;
        machine.phase_ends = after(FOREVER);
        machine.went_down = Instant::now();
        (machine.last_cause, machine.last_graceful) = (RebootCause::Accident, true);
        machine.update_reliability(world.clock.now());
    }
    world.wake_subscribers(ChangeTopic::Machines);
}

pub fn cause(sim: &SimCluster, mishap: &Mishap) {
    let world = &sim.world;
    let store = &mut *sim.api.store.lock();
    let seeded = |name: &str| {
        let seed = sim.world.setup.workloads.iter().find(|seed| seed.name == name)?;
        let kind = seed.workload_kind()?;
        Some((kind, key(&seed.namespace, name), seed))
    };
    match mishap {
        Mishap::DeleteNode(name) => {
            store.remove(Kind::Node, &key("", name));
        }
        Mishap::DeleteObject(path) | Mishap::EmptyObject(path) => {
            let [kind, namespace, name] = Vec::from_iter(path.split('/'))[..] else { return };
            let kind = if kind == "Secret" { Kind::Secret } else { Kind::ConfigMap };
            let key = key(namespace, name);
            match store.entry(kind, &key).map(|entry| entry.object.clone()) {
                Some(mut object) if matches!(mishap, Mishap::EmptyObject(_)) => {
                    object.take_field("data");
                    store.save(kind, object, Caller::Admin);
                }
                _ => _ = store.remove(kind, &key),
            }
        }
        Mishap::HangMember(name) => hang_member(world, name),
        Mishap::StickOperator(name) => {
            world.operator_targets.lock().stuck.insert(name.clone());
            world.wake_subscribers(ChangeTopic::OperatorTargets);
        }
        Mishap::PausePool(name) => {
            change_spec(store, Kind::MachineConfigPool, &key("", name), "paused", true.into())
        }
        Mishap::DeleteWorkload(name) | Mishap::RecreateWorkload(name) => {
            let Some((kind, key, seed)) = seeded(name) else { return };
            delete_workload(store, kind, &key);
            if matches!(mishap, Mishap::RecreateWorkload(_)) {
                let mut object = seed::build_workload(kind, seed);
                *object.path_mut(&["metadata", "uid"]) = store.random.uuid().into();
                *object.path_mut(&["metadata", "generation"]) = 1.into();
                *object.path_mut(&["metadata", "labels", RECREATED]) = "yes".into();
                store.save(kind, object, Caller::Admin);
            }
        }
        Mishap::PauseWorkload(name) => {
            let Some((kind, key, _)) = seeded(name) else { return };
            change_spec(store, kind, &key, "paused", true.into());
        }
        Mishap::Scale(name, replicas) => {
            let Some((kind, key, _)) = seeded(name) else { return };
            scale(store, kind, &key, *replicas);
        }
    }
}
