//! Starts and ends outages of the API and the site: as machines go down, and as `RequestFailures` asks.

use std::sync::Arc;
use std::time::Duration;

use tokio::time::sleep;

use super::actors::hardware::{Machine, MachinePhase, Role};
use super::actors::health;
use super::actors::world::ChangeTopic;
use super::api::store::StaleReplica;
use super::cluster::SimCluster;
use super::hooks::{Impaired, OutageCause, SimEvent};
use super::kinds::Kind;
use super::network::ConnectionLoss::{Reset, Silent};

pub async fn sync_network_with_machines(sim: Arc<SimCluster>) {
    let world = &sim.world;
    let mut wakeup = world.wakeup(&[ChangeTopic::Machines], &[]);
    let mut random = world.setup.random_stream("blips");
    let loss = |machine: &Machine| if shut_down_cleanly(machine) { Reset } else { Silent };
    loop {
        let machines = world.machines();
        let masters = machines.iter().filter(|(_, machine)| machine.role == Role::Master);
        let has_a_server = masters.clone().any(|(_, machine)| machine.api_serves());
        for (node, master) in masters.clone() {
            if master.api_serves() {
                sim.network.lock().add_server(node);
            } else if sim.network.lock().remove_server(node, loss(master))
                && world.has_quorum()
                && has_a_server
            {
                // Requests fail until the load balancer notices and etcd has a leader again.
                let length =
                    random.duration_in(if shut_down_cleanly(master) { 0.3..2.0 } else { 1.5..6.0 });
                sim.fail_requests(length, Reset, outage_cause((node, master)));
            }
        }
        let voters = machines.iter().filter(|(_, machine)| machine.is_voter());
        let voters_down = voters.filter(|(_, voter)| !voter.etcd_serves());
        let last_down = newest_down(voters_down).filter(|_| !world.has_quorum());
        // With no API server left, clients fare as they do without a quorum.
        let last_down = last_down.or(newest_down(masters).filter(|_| !has_a_server));
        let was_lost = sim.network.lock().quorum_lost.is_some();
        if was_lost != last_down.is_some() {
            let mut network = sim.network.lock();
            network.quorum_lost = last_down.map(|(_, machine)| loss(machine));
            if let Some(loss) = network.quorum_lost {
                network.cut_every_connection(loss);
            }
            world.announce(SimEvent::Quorum(last_down.map(outage_cause)));
        }
        wakeup.wait().await;
    }
}

pub async fn report_site_outages(sim: Arc<SimCluster>) {
    let mut wakeup = sim.world.wakeup(&[ChangeTopic::Machines], &[Kind::Pod]);
    let mut site = health::SiteMonitor::default();
    let changed = sim.world.work_queue(&Kind::WORKLOADS);
    let mut serving = Vec::new();
    loop {
        let now = sim.world.hardware.lock().machines.values().map(Machine::serves).collect();
        let served: Vec<bool> = std::mem::replace(&mut serving, now);
        let missing = site.unserved_nodes(&sim.world, &changed);
        let up = missing.is_none();
        if std::mem::replace(&mut sim.network.lock().site_up, up) != up {
            let cause = missing.map(|nodes| {
                let machines = sim.world.machines();
                // The site was up without a machine that went down earlier, so that one is not the cause.
                let up_until_now = machines.iter().zip(served).filter(|(_, served)| *served);
                let down = up_until_now.map(|(machine, _)| machine);
                let down = down.filter(|(name, machine)| nodes.contains(name) && !machine.serves());
                newest_down(down).map_or(OutageCause::Rollout, outage_cause)
            });
            sim.world.announce(SimEvent::Site(cause));
        }
        wakeup.wait().await;
    }
}

pub async fn inject_random_outages(sim: Arc<SimCluster>, every: Duration) {
    let mut random = sim.world.setup.random_stream("outages");
    loop {
        sleep(random.random_interval(every)).await;
        let length = random.duration_in(0.0..sim.world.setup.faults.longest_outage.as_secs_f64());
        sim.start_outage(length, random.with_probability(0.5));
        sleep(length).await;
    }
}

pub async fn inject_stale_replicas(sim: Arc<SimCluster>, every: Duration) {
    let mut random = sim.world.setup.random_stream("staleness");
    loop {
        sleep(random.random_interval(every)).await;
        let version = sim.api.store.lock().version;
        let until = random.deadline(5.0..30.0);
        sim.network.lock().stale = Some(StaleReplica { version, until });
    }
}

type NamedMachine<'a> = (&'a String, &'a Machine);

fn newest_down<'a>(machines: impl Iterator<Item = NamedMachine<'a>>) -> Option<NamedMachine<'a>> {
    machines.max_by_key(|(_, machine)| machine.went_down)
}

/// Whether the machine closed its connections as it went down.
fn shut_down_cleanly(machine: &Machine) -> bool {
    machine.last_graceful && machine.impairment.is_none()
}

fn outage_cause((node, machine): NamedMachine) -> OutageCause {
    let can_cause_one = |part| !matches!(part, Impaired::Controller | Impaired::Kubelet);
    if machine.impairment.as_ref().is_some_and(|impairment| can_cause_one(impairment.part))
        && machine.phase != MachinePhase::Off
    {
        return OutageCause::Fault { node: node.clone() };
    }
    OutageCause::Reboot { node: node.clone(), cause: machine.last_cause }
}
