//! Starts and ends outages of the API and the site: as machines go down, and as `RequestFailures` asks.

use std::sync::Arc;
use std::time::Duration;

use tokio::time::sleep;

use super::actors::hardware::{Role, SimulatedHost};
use super::actors::health;
use super::actors::world::ChangeTopic;
use super::api::store::StaleReplica;
use super::cluster::SimCluster;
use super::hooks::{Impaired, OutageCause, SimEvent};
use super::kinds::Kind;
use super::network::ConnectionLoss::{Reset, Silent};
use crate::sim::actors::hardware::MachinePhase;

pub async fn follow_machines(sim: Arc<SimCluster>) {
    let world = &sim.world;
    let changes = world.changes(&[ChangeTopic::Machines]);
    let mut random = world.setup.random("blips");
    let loss = |machine: &SimulatedHost| if is_clean(machine) { Reset } else { Silent };
    loop {
        let machines = world.machines();
        let masters = machines.iter().filter(|(_, m)| m.role == Role::Master);
        let has_a_server = masters.clone().any(|(_, m)| m.api_serves());
        for (node, master) in masters.clone() {
            if master.api_serves() {
                sim.network.lock().add_server(node);
            } else if sim.network.lock().remove_server(node, loss(master))
                && world.has_quorum()
                && has_a_server
            {
                // Requests fail until the load balancer notices and etcd has a leader again.
                let length = random.span(if is_clean(master) { 0.3..2.0 } else { 1.5..6.0 });
                sim.fail_requests(length, Reset, outage_cause((node, master)));
            }
        }
        let voters_down = machines.iter().filter(|(_, m)| m.votes() && !m.etcd_serves());
        let last_down =
            voters_down.max_by_key(|(_, m)| m.went_down).filter(|_| !world.has_quorum());
        // With no API server left, clients fare as they do without a quorum.
        let last_down =
            last_down.or(masters.max_by_key(|(_, m)| m.went_down).filter(|_| !has_a_server));
        let was_lost = sim.network.lock().quorum_lost.is_some();
        if was_lost != last_down.is_some() {
            let mut network = sim.network.lock();
            network.quorum_lost = last_down.map(|(_, machine)| loss(machine));
            if let Some(loss) = network.quorum_lost {
                network.cut_every_connection(loss);
            }
            world.announce(SimEvent::Quorum(last_down.map(outage_cause)));
        }
        changes.wait(None).await;
    }
}

pub async fn follow_site(sim: Arc<SimCluster>) {
    let changes = sim.world.changes(&[ChangeTopic::Machines, ChangeTopic::Objects(Kind::Pod)]);
    let (mut site, changed) = (health::Site::default(), sim.world.work_queue(&Kind::WORKLOADS));
    let mut serving = Vec::new();
    loop {
        let now = sim.world.hardware.lock().machines.values().map(SimulatedHost::serves).collect();
        let served: Vec<bool> = std::mem::replace(&mut serving, now);
        let missing = site.outage(&sim.world, &changed);
        let up = missing.is_none();
        if std::mem::replace(&mut sim.network.lock().site_up, up) != up {
            let cause = missing.map(|nodes| {
                let machines = sim.world.machines();
                // The site was up without a machine that went down earlier, so that one is not the cause.
                let up_until_now =
                    machines.iter().zip(served).filter_map(|(it, served)| served.then_some(it));
                let down = up_until_now.filter(|(name, m)| nodes.contains(name) && !m.serves());
                down.max_by_key(|(_, m)| m.went_down).map_or(OutageCause::Rollout, outage_cause)
            });
            sim.world.announce(SimEvent::Site(cause));
        }
        changes.wait(None).await;
    }
}

pub async fn random_outages(sim: Arc<SimCluster>, every: Duration) {
    let mut random = sim.world.setup.random("outages");
    loop {
        sleep(random.gap(every)).await;
        let length = random.span(0.0..sim.world.setup.faults.longest_outage.as_secs_f64());
        sim.outage(length, random.happens(0.5));
        sleep(length).await;
    }
}

pub async fn random_staleness(sim: Arc<SimCluster>, every: Duration) {
    let mut random = sim.world.setup.random("staleness");
    loop {
        sleep(random.gap(every)).await;
        let (version, until) = (sim.api.store.lock().version, random.deadline(5.0..30.0));
        sim.network.lock().stale = Some(StaleReplica { version, until });
    }
}

/// Whether the machine closed its connections as it went.
fn is_clean(machine: &SimulatedHost) -> bool {
    machine.last_graceful && machine.impairment.is_none()
}

fn outage_cause((node, machine): (&String, &SimulatedHost)) -> OutageCause {
    let can_cause_one = |part| !matches!(part, Impaired::Controller | Impaired::Kubelet);
    if machine.impairment.as_ref().is_some_and(|it| can_cause_one(it.part))
        && machine.phase != MachinePhase::Off
    {
        return OutageCause::Fault { node: node.clone() };
    }
    OutageCause::Reboot { node: node.clone(), cause: machine.last_cause }
}
