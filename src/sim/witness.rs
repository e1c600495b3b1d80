//! Takes down what the product does, and the state that it leaves.

use std::sync::Arc;

use serde_json::Value;

use super::{
    Inner, WorkloadSeed,
    actors::{RebootPod, Topic, World, health},
    api::{Call, Caller, Lag, Refusal, Reply, Verb},
    json::{Json, images, key, unpinned},
    kinds::Kind,
    truth::{
        Direction, Leftover, Moment, Origin, RebootCause, RebootRequest, Request, State, Write,
    },
};

/// Serves one of the product's calls.
pub fn serve(sim: &Inner, call: &Call, origin: Origin, lag: Option<Lag>) -> Result<Reply, Refusal> {
    let recorded = sim.setup.record_truth && call.verb.writes() && !call.dry_run();
    let Some(kind) = call.kind.filter(|_| recorded) else {
        return sim.api.serve(call, Caller::Product, lag);
    };
    let target = || sim.api.store.lock().entry(kind, &call.key).map(|e| target(kind, &e.object));
    let spec = &call.body["spec"];
    let asks = call.subresource.is_empty()
        && (spec.get("desiredUpdate").is_some() || spec.get("template").is_some());
    let before = asks.then(target).flatten();
    let reply = sim.api.serve(call, Caller::Product, lag)?;

    let (world, at) = (&sim.world, sim.world.clock.now());
    let (verb, path) = (call.verb.name(), call.uri.path().to_owned());
    let write = Write { at, origin: origin.clone(), verb, path, body: call.body.clone() };
    world.record(|truth| truth.writes.push(write));
    sim.written.notify_waiters();
    if let Some((before, target)) = before.and_then(|before| Some((before, target()?))) {
        let direction = direction(world, kind, &before, &target);
        let subject = subject(kind, &call.key.0, &call.key.1);
        let request = Request { at, origin: origin.clone(), subject, direction, target };
        world.record(|truth| truth.requests.push(request));
    }
    if let (Kind::Pod, Verb::Create, Some(pod)) = (kind, call.verb, RebootPod::of(&call.body)) {
        reboot_requested(world, origin, pod.node, Some(pod.boot_id), pod.graceful);
    }
    Ok(reply)
}

/// By a pod, which names a boot, or by a command.
pub fn reboot_requested(
    world: &World,
    origin: Origin,
    node: &str,
    named_boot: Option<&str>,
    graceful: bool,
) {
    let machines = world.machines();
    let ours = |cause| matches!(cause, RebootCause::Pod | RebootCause::Command);
    let pods = world.list(Kind::Pod);
    let live = pods.iter().filter(|pod| !pod.terminating() && pod["status"]["phase"] == "Pending");
    let armed: Vec<_> = live.filter_map(|pod| RebootPod::of(pod)).collect();
    let unfinished = machines.iter().filter(|(name, machine)| {
        let fires = |pod: &RebootPod| {
            pod.node == *name && pod.refusal(&machine.boot_id, world.clock.now()).is_none()
        };
        !machine.has_booted() && ours(machine.last_cause) || armed.iter().any(fires)
    });
    let request = RebootRequest {
        at: world.clock.now(),
        origin,
        node: node.into(),
        boot_id: named_boot
            .or(machines.get(node).map(|it| &*it.boot_id))
            .unwrap_or_default()
            .into(),
        cause: if named_boot.is_some() { RebootCause::Pod } else { RebootCause::Command },
        graceful,
        needed_since: world.needed_since(node),
        unfinished: unfinished.map(|(name, _)| name.clone()).collect(),
    };
    world.record(|truth| truth.reboot_requests.push(request));
}

fn target(kind: Kind, object: &Value) -> Value {
    match kind {
        Kind::ClusterVersion => object["spec"]["desiredUpdate"].clone(),
        _ => images(&object["spec"]["template"]["spec"])
            .map(|(name, it)| (name, unpinned(it)))
            .collect(),
    }
}

fn subject(kind: Kind, namespace: &str, name: &str) -> String {
    if kind.namespaced() { format!("{kind:?}/{namespace}/{name}") } else { kind.name() }
}

fn direction(world: &World, kind: Kind, before: &Value, target: &Value) -> Direction {
    if before == target {
        return Direction::Repeat;
    }
    if kind != Kind::ClusterVersion {
        let first = target.fields().all(|(_, image)| image == WorkloadSeed::FIRST_IMAGE);
        return if first { Direction::Rollback } else { Direction::Upgrade };
    }
    let version = world.get(kind, &key("", "version")).unwrap_or_default();
    let releases = world.releases.lock();
    let desired = releases.position(&version["status"]["desired"]);
    match releases.position(target) {
        position if target.is_null() || position == desired => Direction::Withdrawal,
        position if position.is_some() && position < desired => Direction::Rollback,
        _ => Direction::Upgrade,
    }
}

pub fn state(world: &World) -> State {
    let version = world.get(Kind::ClusterVersion, &key("", "version")).unwrap_or_default();
    let images = health::seeded_workloads(world).map(|(kind, seed, workload)| {
        (subject(kind, &seed.namespace, &seed.name), target(kind, &workload))
    });
    let down = world.machines().into_iter().filter(|(_, machine)| !machine.has_booted());
    State {
        release: version["status"]["desired"]["version"].as_str().map(Into::into),
        desired_update: version["spec"]["desiredUpdate"].clone(),
        images: images.collect(),
        converged: health::converged(world),
        flaws: health::flaws(world),
        nodes_down: down.map(|(name, _)| name).collect(),
    }
}

pub async fn follow_progress(world: Arc<World>) {
    let kinds = match world.setup.workloads.is_empty() {
        true => vec![Kind::ClusterVersion, Kind::ClusterOperator, Kind::MachineConfigPool],
        false => [Kind::Pod].into_iter().chain(Kind::WORKLOADS).collect(),
    };
    let topics = kinds.into_iter().chain([Kind::Node]).map(Topic::Objects).chain([Topic::Machines]);
    let bell = world.bell(&topics.collect::<Vec<_>>());
    let mut last = Moment::default();
    loop {
        let version = world.get(Kind::ClusterVersion, &key("", "version")).unwrap_or_default();
        let latest = &version["status"]["history"][0];
        let moment = Moment {
            at: last.at,
            completed: (latest["state"] == "Completed").then(|| latest["version"].text().into()),
            converged: health::converged(&world),
            flaws: health::flaws(&world),
            gave_up: health::seeded_workloads(&world)
                .any(|(.., it)| it.condition("Progressing")["status"] == "False"),
            versions: health::versions(&world),
        };
        if moment != last {
            last = Moment { at: world.clock.now(), ..moment };
            world.record(|truth| truth.moments.push(last.clone()));
        }
        bell.wait(None).await;
    }
}

pub fn leftovers(sim: &Inner) -> Vec<Leftover> {
    let store = sim.api.store.lock();
    let mut found = Vec::new();
    for kind in Kind::ALL {
        for ((namespace, name), entry) in &store.table(kind).entries {
            let leftover = |annotation| Leftover {
                kind: kind.name(),
                namespace: namespace.clone(),
                name: name.clone(),
                annotation,
            };
            if entry.creator == Caller::Product {
                found.push(leftover(None));
            } else {
                let annotations = entry.object["metadata"]["annotations"].fields();
                let ours = annotations.filter(|(name, _)| name.starts_with("upheaval.dev/"));
                found.extend(ours.map(|(name, _)| leftover(Some(name.clone()))));
                let mut managers = entry.object["metadata"]["managedFields"].items().iter();
                let owns = managers.any(|entry| entry["manager"] == "upheaval");
                found.extend(owns.then(|| leftover(Some("managedFields".to_owned()))));
            }
        }
    }
    found
}
