//! Takes down what the product does, and the state that it leaves.

use crate::condition;
use crate::truth::*;
use jiff::Timestamp;
use parking_lot::Mutex;
use serde_json::Value;
use tokio::sync::Notify;
use upheaval::sim::actors::fault_scripts::FaultScript;
use upheaval::sim::actors::health;
use upheaval::sim::actors::kubelet::RebootPod;
use upheaval::sim::actors::world::{ChangeTopic, World};
use upheaval::sim::api::call::Call;
use upheaval::sim::api::reply::Reply;
use upheaval::sim::api::status_error::StatusError;
use upheaval::sim::api::store::Caller;
use upheaval::sim::cluster::SimCluster;
use upheaval::sim::hooks::{Impaired, Origin, OutageCause, RebootCause, SimEvent};
use upheaval::sim::json::{ObjectJsonExt, images, without_digest};
use upheaval::sim::kinds::{Kind, Verb};
use upheaval::sim::setup::WorkloadSeed;

#[derive(Default)]
pub struct Recorder {
    pub truth: Mutex<Truth>,
    pub written: Notify,
}

/// Opens an outage in a log, or with no cause closes the one that is open.
fn open_or_close_outage(log: &mut Vec<Outage>, at: Timestamp, cause: Option<OutageCause>) {
    match cause {
        Some(cause) => log.push(Outage { from: at, to: None, cause }),
        None => {
            if let Some(open) = log.iter_mut().rfind(|outage| outage.to.is_none()) {
                open.to = Some(at);
            }
        }
    }
}

/// Since when the other voters could not be relied on for a quorum without this one.
fn needed_since(world: &World, node: &str) -> Option<Timestamp> {
    let hardware = world.hardware.lock();
    hardware.machines.get(node).filter(|machine| machine.is_voter())?;
    let others = hardware.voters().filter(|(name, _)| *name != node);
    let mut losses: Vec<_> = others.filter_map(|(_, other)| other.unreliable_since).collect();
    losses.sort_unstable();
    let spare = (hardware.voters().count() - 1) / 2;
    spare.checked_sub(1).map_or(Some(world.setup.start), |last| losses.get(last).copied())
}

impl Recorder {
    pub fn observe(&self, at: Timestamp, event: SimEvent) {
        let Truth { requests, reboots, faults, api_outages, quorum_losses, site_outages, .. } =
            &mut *self.truth.lock();
        let latest = |node: &str| reboots.iter().rposition(|reboot| reboot.node == node).unwrap();
        match event {
            SimEvent::RebootCommand { .. } | SimEvent::FaultCommand { .. } => {}
            SimEvent::FaultBegan { node, part, limit } => {
                faults.push(NodeFault { node: node.into(), part, limit, began: at, ended: None })
            }
            SimEvent::FaultEnded { node } => {
                faults.iter_mut().rfind(|fault| fault.node == node).unwrap().ended = Some(at)
            }
            SimEvent::ProgramStarted { origin, upgrades } => {
                let direction = if upgrades { Direction::Upgrade } else { Direction::Rollback };
                requests.push(Request {
                    at,
                    origin,
                    subject: PROGRAM.to_owned(),
                    direction,
                    target: Value::Null,
                });
            }
            SimEvent::ShutdownBegan { node, cause, graceful, boot_id } => reboots.push(Reboot {
                node: node.into(),
                cause,
                graceful,
                boot_id_before: boot_id.into(),
                boot_id_after: None,
                began: at,
                down: None,
                up: None,
            }),
            SimEvent::PoweredOff { node } => {
                let index = latest(node);
                reboots[index].down = Some(at);
            }
            SimEvent::Booted { node, boot_id } => {
                let index = latest(node);
                (reboots[index].up, reboots[index].boot_id_after) =
                    (Some(at), Some(boot_id.into()));
            }
            SimEvent::ApiOutage { length, cause } => api_outages.push(Outage {
                from: at,
                to: Some(at.checked_add(length).unwrap_or(Timestamp::MAX)),
                cause,
            }),
            SimEvent::Quorum(cause) => {
                open_or_close_outage(quorum_losses, at, cause.clone());
                open_or_close_outage(api_outages, at, cause);
            }
            SimEvent::Site(cause) => open_or_close_outage(site_outages, at, cause),
        }
    }

    pub fn serve_write(
        &self,
        sim: &SimCluster,
        call: &Call,
        origin: Origin,
        serve: &dyn Fn() -> Result<Reply, StatusError>,
    ) -> Result<Reply, StatusError> {
        let Some(kind) = call.kind else { return serve() };
        let target =
            || sim.api.store.lock().entry(kind, &call.key).map(|entry| target(kind, &entry.object));
        let spec = &call.body["spec"];
        let asks = call.subresource.is_empty()
            && ["desiredUpdate", "template", "image"].iter().any(|field| spec.get(field).is_some());
        let before = asks.then(target).flatten();
        let reply = serve()?;

        let world = &sim.world;
        let at = sim.world.clock.now();
        let (verb, path) = (call.verb.name(), call.uri.path().to_owned());
        let write = Write { at, origin: origin.clone(), verb, path, body: call.body.clone() };
        self.truth.lock().writes.push(write);
        self.written.notify_waiters();
        if let Some((before, target)) = before.and_then(|before| Some((before, target()?)))
            && !(kind == Kind::ClusterVersion && only_clears(world, &before, &target))
        {
            let direction = direction(world, kind, &before, &target);
            let subject = subject(kind, &call.key.0, &call.key.1);
            let request = Request { at, origin: origin.clone(), subject, direction, target };
            self.truth.lock().requests.push(request);
        }
        if let (Kind::Pod, Verb::Create, Some(pod)) =
            (kind, call.verb, RebootPod::from_pod(&call.body))
        {
            let request = fault_request(world, origin, pod.node, Some(pod.boot_id));
            self.truth
                .lock()
                .reboot_requests
                .push(RebootRequest { graceful: pod.graceful, ..request });
        } else if let (Kind::Pod, Verb::Create, Some(script)) =
            (kind, call.verb, FaultScript::from_pod(&call.body))
        {
            let mut request = fault_request(world, origin, script.node, Some(script.boot_id));
            let spares_etcd = matches!(script.part, Impaired::Controller | Impaired::ApiServer);
            request.needed_since = request.needed_since.filter(|_| !spares_etcd);
            self.truth.lock().fault_requests.push(request);
        }
        Ok(reply)
    }
}

/// Describes a request for a fault. A pod names the boot that it is for, and a command does not.
pub fn fault_request(
    world: &World,
    origin: Origin,
    node: &str,
    named_boot: Option<&str>,
) -> RebootRequest {
    let machines = world.machines();
    let ours = |cause| matches!(cause, RebootCause::Pod | RebootCause::Command);
    let pods = world.list(Kind::Pod);
    let live = pods.iter().filter(|pod| !pod.terminating() && pod["status"]["phase"] == "Pending");
    let armed: Vec<_> = live.clone().filter_map(|pod| RebootPod::from_pod(pod)).collect();
    let wanted = live.filter(|pod| pod["spec"]["activeDeadlineSeconds"].is_null());
    let scripts: Vec<_> = wanted.filter_map(|pod| FaultScript::from_pod(pod)).collect();
    let unfinished = machines.iter().filter(|(name, machine)| {
        let fires = |pod: &RebootPod| {
            pod.node == *name
                && pod.reason_not_to_reboot(&machine.boot_id, world.clock.now()).is_none()
        };
        !machine.has_booted() && ours(machine.last_cause)
            || armed.iter().any(fires)
            || machine.impairment.is_some()
            || scripts.iter().any(|script| {
                script.boot_id == machine.boot_id && world.clock.now().as_second() <= script.expires
            })
    });
    RebootRequest {
        at: world.clock.now(),
        origin,
        node: node.into(),
        boot_id: named_boot
            .or(machines.get(node).map(|machine| &*machine.boot_id))
            .unwrap_or_default()
            .into(),
        cause: if named_boot.is_some() { RebootCause::Pod } else { RebootCause::Command },
        graceful: false,
        needed_since: needed_since(world, node),
        unfinished: unfinished.map(|(name, _)| name.clone()).collect(),
    }
}

fn target(kind: Kind, object: &Value) -> Value {
    match kind {
        Kind::ClusterVersion => object["spec"]["desiredUpdate"].clone(),
        Kind::StandIn => object["spec"].clone(),
        _ => images(&object["spec"]["template"]["spec"])
            .map(|(name, image)| (name, without_digest(image)))
            .collect(),
    }
}

fn subject(kind: Kind, namespace: &str, name: &str) -> String {
    if kind.is_namespaced() { format!("{kind:?}/{namespace}/{name}") } else { kind.name().into() }
}

/// Whether a new `desiredUpdate` asks for nothing: the old one had completed, and the new one is unforced
/// and names no other release.
fn only_clears(world: &World, before: &Value, after: &Value) -> bool {
    let version = world.get_unscoped(Kind::ClusterVersion, "version").unwrap_or_default();
    let latest = &version["status"]["history"][0];
    let releases = world.releases.lock();
    let is_running = |update| releases.position(update) == releases.position(latest);
    latest["state"] == "Completed"
        && before != after
        && is_running(before)
        && after["force"] != true
        && (after.is_null() || is_running(after))
}

fn direction(world: &World, kind: Kind, before: &Value, target: &Value) -> Direction {
    if before == target {
        return Direction::Repeat;
    }
    if kind != Kind::ClusterVersion {
        let first = target.fields().all(|(_, image)| image == WorkloadSeed::FIRST_IMAGE);
        return if first { Direction::Rollback } else { Direction::Upgrade };
    }
    let version = world.get_unscoped(kind, "version").unwrap_or_default();
    let releases = world.releases.lock();
    let desired = releases.position(&version["status"]["desired"]);
    match releases.position(target) {
        position if target.is_null() || position == desired => Direction::Withdrawal,
        position if position.is_some() && position < desired => Direction::Rollback,
        _ => Direction::Upgrade,
    }
}

pub fn state(world: &World) -> State {
    let version = world.get_unscoped(Kind::ClusterVersion, "version").unwrap_or_default();
    let images = health::seeded_workloads(world).map(|(kind, seed, workload)| {
        (subject(kind, &seed.namespace, &seed.name), target(kind, &workload))
    });
    let down = world.machines().into_iter().filter(|(_, machine)| !machine.has_booted());
    State {
        release: version["status"]["desired"]["version"].as_str().map(Into::into),
        desired_update: version["spec"]["desiredUpdate"].clone(),
        images: images.collect(),
        converged: health::has_converged(world),
        flaws: condition::flaws(world),
        nodes_down: down.map(|(name, _)| name).collect(),
    }
}

impl Recorder {
    pub async fn follow_progress(&self, world: &World) {
        let kinds = if world.setup.workloads.is_empty() {
            [Kind::ClusterVersion, Kind::ClusterOperator, Kind::MachineConfigPool].to_vec()
        } else {
            [Kind::Pod].into_iter().chain(Kind::WORKLOADS).collect()
        };
        let mut wakeup =
            world.wakeup(&[ChangeTopic::Machines], &[&kinds[..], &[Kind::Node]].concat());
        let mut last = Moment::default();
        loop {
            let version = world.get_unscoped(Kind::ClusterVersion, "version").unwrap_or_default();
            let latest = &version["status"]["history"][0];
            let moment = Moment {
                at: last.at,
                completed: (latest["state"] == "Completed")
                    .then(|| latest["version"].text().into()),
                converged: health::has_converged(world),
                flaws: condition::flaws(world),
                gave_up: health::seeded_workloads(world)
                    .any(|(.., workload)| workload.condition("Progressing")["status"] == "False"),
                versions: condition::versions(world),
            };
            if moment != last {
                last = Moment { at: world.clock.now(), ..moment };
                self.truth.lock().moments.push(last.clone());
            }
            wakeup.wait().await;
        }
    }
}

pub fn leftovers(sim: &SimCluster) -> Vec<Leftover> {
    let store = sim.api.store.lock();
    let mut found = Vec::new();
    for kind in Kind::all() {
        for ((namespace, name), entry) in &store.table(kind).entries {
            let leftover = |annotation| Leftover {
                kind: kind.name().into(),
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
                let owns = managers.any(|entry| entry["manager"].text().starts_with("upheaval"));
                found.extend(owns.then(|| leftover(Some("managedFields".to_owned()))));
            }
        }
    }
    found
}
