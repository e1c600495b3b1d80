//! Takes machines down and up again.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use tokio::time::Instant;

use super::hardware::{Machine, MachineFleet, MachinePhase};
use super::wakeup::Wakeup;
use super::world::{ChangeTopic, World};
use crate::sim::clock::{FOREVER, after};
use crate::sim::hooks::{Impaired, RebootCause, SimEvent};
use crate::sim::setup::Flavour;

impl World {
    pub fn machines(&self) -> BTreeMap<String, Machine> {
        self.hardware.lock().machines.clone()
    }

    pub fn machine(&self, node: &str) -> Option<Machine> {
        self.hardware.lock().machines.get(node).cloned()
    }

    /// Whether the bug of `Scenario::TwoFaults` has struck.
    pub fn has_two_faults_damage(&self) -> bool {
        self.hardware.lock().planted_triggers == [true; 2]
    }

    pub fn has_quorum(&self) -> bool {
        let hardware = self.hardware.lock();
        let down = hardware.voters().filter(|(_, voter)| !voter.etcd_serves()).count();
        down == 0 || down * 2 < hardware.voters().count()
    }

    pub fn set_drained(&self, node: &str, drained: bool) {
        if let Some(machine) = self.hardware.lock().machines.get_mut(node) {
            machine.drained = drained;
            machine.update_reliability(self.clock.now());
        }
    }

    /// Keeps the machine off for `outage`, or a random time. Ignores one that is stopping or off.
    pub fn reboot(&self, node: &str, cause: RebootCause, graceful: bool, outage: Option<Duration>) {
        let MachineFleet { machines, random, reboots, planted_triggers: [first, second], .. } =
            &mut *self.hardware.lock();
        let booted = machines.get_mut(node).filter(|machine| machine.has_booted());
        let Some(machine) = booted else { return };
        *reboots = reboots.saturating_add(1);
        if matches!(cause, RebootCause::Pod | RebootCause::Command)
            && self.setup.breaks_on_two_faults
        {
            *first |= node == "master-1" && !graceful;
            *second |= node == "master-2" && graceful;
            self.wake_subscribers(ChangeTopic::OperatorTargets);
        }
        let slowdown = 1.0 + self.setup.reboot_slowdown;
        machine.stays_off = match outage {
            _ if self.setup.fatal_reboot == Some(*reboots) => FOREVER,
            Some(length) => length,
            None => random.duration_in(25.0..130.0).mul_f64(slowdown),
        };
        machine.phase = MachinePhase::Stopping;
        let shutdown = random.duration_in(if graceful { 10.0..100.0 } else { 0.0..0.0 });
        machine.phase_ends = after(shutdown.mul_f64(slowdown));
        (machine.last_cause, machine.last_graceful) = (cause, graceful);
        machine.update_reliability(self.clock.now());
        self.announce(SimEvent::ShutdownBegan { node, cause, graceful, boot_id: &machine.boot_id });
        self.wake_subscribers(ChangeTopic::Machines);
    }

    fn advance_machines(&self, wakeup: &mut Wakeup) {
        let MachineFleet { machines, random, .. } = &mut *self.hardware.lock();
        let now = self.clock.now();
        for (node, machine) in machines {
            if machine.phase == MachinePhase::Up || !wakeup.is_due(machine.phase_ends) {
                continue;
            }
            match machine.phase {
                MachinePhase::Stopping => {
                    machine.phase = MachinePhase::Off;
                    machine.phase_ends = after(machine.stays_off);
                    machine.went_down = Instant::now();
                    self.announce(SimEvent::PoweredOff { node });
                }
                MachinePhase::Off => {
                    // K3s starts etcd and the API server in the same process as the kubelet.
                    let k3s = self.setup.flavour == Flavour::K3s;
                    machine.phase = if k3s { MachinePhase::Up } else { MachinePhase::Starting };
                    machine.phase_ends = random.deadline(10.0..40.0);
                    machine.boot_id = random.uuid();
                    self.announce(SimEvent::Booted { node, boot_id: &machine.boot_id });
                }
                MachinePhase::Starting | MachinePhase::Up => machine.phase = MachinePhase::Up,
            }
            machine.update_reliability(now);
            self.wake_subscribers(ChangeTopic::Machines);
        }
    }
}

/// An impairment ends by the machine's own clock, or with its boot.
fn expire_impairments(world: &World, wakeup: &mut Wakeup) {
    world.heal_where(|machine| {
        let rebooted =
            machine.phase == MachinePhase::Off && !machine.has_lost(Impaired::Everything);
        let ends = machine.impairment.as_ref().map(|impairment| impairment.ends);
        ends.is_some_and(|ends| rebooted || wakeup.is_due(ends))
    });
}

pub async fn run(world: Arc<World>) {
    let mut wakeup = world.wakeup(&[ChangeTopic::Machines], &[]);
    loop {
        world.advance_machines(&mut wakeup);
        expire_impairments(&world, &mut wakeup);
        world.hardware.lock().elect_etcd_leader();
        wakeup.wait().await;
    }
}
