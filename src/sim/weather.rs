//! Takes the API and the site away: when machines go down, and when `Faults` says so.

use std::{sync::Arc, time::Duration};

use tokio::time::sleep;

use super::{
    Inner,
    actors::{Machine, Role, Topic, health},
    clock::Dice,
    kinds::Kind,
    network::Cut,
    truth::{Outage, OutageCause, Truth},
};

pub async fn follow_machines(sim: Arc<Inner>) {
    let world = &sim.world;
    let bell = world.bell(&[Topic::Machines]);
    let mut dice = Dice::new(&sim.setup, "blips");
    loop {
        let machines = world.machines();
        let cut = |machine: &Machine| if machine.last_graceful { Cut::Reset } else { Cut::Silent };
        for (node, master) in machines.iter().filter(|(_, m)| m.role == Role::Master) {
            if master.serves() {
                sim.network.lock().add_server(node);
            } else if sim.network.lock().remove_server(node, cut(master)) && world.has_quorum() {
                // Until the load balancer notices, and etcd has a leader again.
                let length = dice.span(if master.last_graceful { 0.3..2.0 } else { 1.5..6.0 });
                fail_requests(&sim, length, Cut::Reset, blame((node, master)));
            }
        }
        let voters_down = machines.iter().filter(|(_, m)| m.votes() && !m.serves());
        let culprit = voters_down.max_by_key(|(_, m)| m.went_down).filter(|_| !world.has_quorum());
        let was_lost = sim.network.lock().quorum_lost.is_some();
        if was_lost != culprit.is_some() {
            let mut network = sim.network.lock();
            network.quorum_lost = culprit.map(|(_, machine)| cut(machine));
            if let Some(cut) = network.quorum_lost {
                network.cut_every_connection(cut);
            }
            toggle(&sim, |truth| &mut truth.quorum_losses, culprit.map(blame));
            toggle(&sim, |truth| &mut truth.api_outages, culprit.map(blame));
        }
        bell.wait(None).await;
    }
}

pub async fn follow_site(sim: Arc<Inner>) {
    let bell = sim.world.bell(&[Topic::Machines, Topic::Objects(Kind::Pod)]);
    loop {
        let missing = health::site_down_for_want_of(&sim.world);
        let up = missing.is_none();
        if std::mem::replace(&mut sim.network.lock().site_up, up) != up {
            let cause = missing.map(|nodes| {
                let machines = sim.world.machines();
                let down = machines.iter().filter(|(name, m)| nodes.contains(name) && !m.serves());
                down.max_by_key(|(_, m)| m.went_down).map_or(OutageCause::Rollout, blame)
            });
            toggle(&sim, |truth| &mut truth.site_outages, cause);
        }
        bell.wait(None).await;
    }
}

pub async fn random_outages(sim: Arc<Inner>, every: Duration) {
    let mut dice = Dice::new(&sim.setup, "outages");
    loop {
        sleep(dice.gap(every)).await;
        let length = dice.span(0.0..sim.setup.faults.longest_outage.as_secs_f64());
        sim.outage(length, dice.chance(0.5));
        sleep(length).await;
    }
}

pub async fn random_staleness(sim: Arc<Inner>, every: Duration) {
    let mut dice = Dice::new(&sim.setup, "staleness");
    loop {
        sleep(dice.gap(every)).await;
        sim.stale_replica(dice.span(5.0..30.0));
    }
}

pub fn fail_requests(sim: &Inner, length: Duration, cut: Cut, cause: OutageCause) {
    sim.network.lock().fail_requests(length, cut);
    let from = sim.world.clock.now();
    let to = Some(from.checked_add(length).unwrap_or(jiff::Timestamp::MAX));
    sim.world.record(|truth| truth.api_outages.push(Outage { from, to, cause }));
}

fn blame((node, machine): (&String, &Machine)) -> OutageCause {
    OutageCause::Reboot { node: node.clone(), cause: machine.last_cause }
}

/// Opens an outage in a log, or with no cause closes the one that is open.
fn toggle(sim: &Inner, log: fn(&mut Truth) -> &mut Vec<Outage>, cause: Option<OutageCause>) {
    let now = sim.world.clock.now();
    sim.world.record(|truth| match cause {
        Some(cause) => log(truth).push(Outage { from: now, to: None, cause }),
        None => {
            if let Some(open) = log(truth).iter_mut().rfind(|outage| outage.to.is_none()) {
                open.to = Some(now);
            }
        }
    });
}
