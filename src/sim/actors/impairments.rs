//! Faults other than reboots, as a machine suffers them.

use std::time::Duration;

use tokio::time::Instant;

use super::hardware::{Impairment, Machines, SimulatedHost};
use super::world::{ChangeTopic, World};
use crate::sim::clock::{AGES, after};
use crate::sim::hooks::Impaired;
use crate::sim::hooks::SimEvent;

impl World {
    /// With no `limit` it lasts until it is healed. `pod` is the UID of a pod that it does not outlive.
    pub fn impair(&self, node: &str, part: Impaired, limit: Option<Duration>, pod: Option<&str>) {
        self.announce(SimEvent::FaultBegan { node, part, limit });
        self.change_machine(node, |machine| {
            let ends = after(limit.unwrap_or(AGES));
            machine.impairment = Some(Impairment { part, ends, pod: pod.map(Into::into) });
            if machine.has_booted() {
                machine.went_down = Instant::now();
            }
        });
    }

    pub fn heal(&self, node: &str) {
        if self.machine(node).is_some_and(|machine| machine.impairment.is_some()) {
            let now = self.clock.now();
            self.change_machine(node, |machine| (machine.impairment, machine.healed) = (None, now));
            self.announce(SimEvent::FaultEnded { node });
        }
    }

    fn change_machine(&self, node: &str, change: impl FnOnce(&mut SimulatedHost)) {
        let mut hardware = self.hardware.lock();
        if let Some(machine) = hardware.machines.get_mut(node) {
            change(machine);
            machine.assess(self.clock.now());
        }
        hardware.elect();
        self.notify(ChangeTopic::Machines);
    }
}

impl Machines {
    /// etcd keeps its leader for as long as that member serves.
    pub fn elect(&mut self) {
        let serving = Vec::from_iter(
            self.voters().filter(|(_, it)| it.etcd_serves()).map(|(name, _)| name.clone()),
        );
        if let Some(next) = serving.last().filter(|_| !serving.contains(&self.etcd_leader)) {
            (self.etcd_leader, self.etcd_term) = (next.clone(), self.etcd_term + 1);
        }
    }
}
