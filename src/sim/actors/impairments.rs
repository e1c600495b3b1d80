//! Faults other than reboots, as a machine suffers them.

use std::time::Duration;

use tokio::time::Instant;

use super::hardware::{Impairment, Machine, MachineFleet};
use super::world::{ChangeTopic, World};
use crate::sim::clock::{FOREVER, after};
use crate::sim::hooks::{Impaired, SimEvent};

impl World {
    /// With no `limit` it lasts until it is healed. `pod` is the UID of a pod that it does not outlive.
    pub fn impair(&self, node: &str, part: Impaired, limit: Option<Duration>, pod: Option<&str>) {
        self.announce(SimEvent::FaultBegan { node, part, limit });
        self.change_machine(node, |machine| {
            let ends = after(limit.unwrap_or(FOREVER));
            machine.impairment = Some(Impairment { part, ends, pod: pod.map(Into::into) });
            if machine.has_booted() {
                machine.went_down = Instant::now();
            }
        });
    }

    pub fn heal(&self, node: &str) {
        if self.machine(node).is_some_and(|machine| machine.impairment.is_some()) {
            let now = self.clock.now();
            self.change_machine(node, |machine| {
                machine.impairment = None;
                machine.healed = now;
            });
            self.announce(SimEvent::FaultEnded { node });
        }
    }

    pub fn heal_where(&self, mut is_over: impl FnMut(&Machine) -> bool) {
        let hardware = self.hardware.lock();
        let over = hardware.machines.iter().filter(|(_, machine)| is_over(machine));
        let nodes = Vec::from_iter(over.map(|(name, _)| name.clone()));
        drop(hardware);
        nodes.iter().for_each(|node| self.heal(node));
    }

    fn change_machine(&self, node: &str, change: impl FnOnce(&mut Machine)) {
        let mut hardware = self.hardware.lock();
        if let Some(machine) = hardware.machines.get_mut(node) {
            change(machine);
            machine.update_reliability(self.clock.now());
        }
        hardware.elect_etcd_leader();
        self.wake_subscribers(ChangeTopic::Machines);
    }
}

impl MachineFleet {
    /// etcd keeps its leader for as long as that member serves.
    pub fn elect_etcd_leader(&mut self) {
        let serving = self.voters().filter(|(_, voter)| voter.etcd_serves());
        let serving = Vec::from_iter(serving.map(|(name, _)| name.clone()));
        if let Some(next) = serving.last().filter(|_| !serving.contains(&self.etcd_leader)) {
            self.etcd_leader.clone_from(next);
            self.etcd_term += 1;
        }
    }
}
