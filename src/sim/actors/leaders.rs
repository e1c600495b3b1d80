//! Leader election: the holders of the controllers' Leases, and etcd's leader.

use std::sync::Arc;

use serde_json::json;

use super::hardware::{Machine, Role};
use super::world::{ChangeTopic, World};
use crate::sim::hooks::Impaired;
use crate::sim::kinds::Kind;

/// One master holds all of `Setup::leases`, until it or its controller fails.
pub async fn hold_leases(world: Arc<World>) {
    let mut wakeup = world.wakeup(&[ChangeTopic::Machines], &[]);
    let mut holder = String::new();
    let can_hold = |machine: &Machine| {
        machine.role == Role::Master && machine.serves() && !machine.has_lost(Impaired::Controller)
    };
    loop {
        let machines = world.machines();
        let next =
            machines.iter().find(|(_, machine)| can_hold(machine)).map(|(name, _)| name.clone());
        if let Some(next) = next.filter(|_| !machines.get(&holder).is_some_and(can_hold)) {
            for (namespace, name) in &world.setup.leases {
                let spec = json!({"holderIdentity": format!("{next}_simulated")});
                let lease =
                    json!({"metadata": {"namespace": namespace, "name": name}, "spec": spec});
                world.merge_or_create(Kind::Lease, lease).await;
            }
            holder = next;
        }
        wakeup.wait().await;
    }
}

impl World {
    /// `None` without a quorum.
    pub fn etcd_leader(&self) -> Option<String> {
        self.has_quorum().then(|| self.hardware.lock().etcd_leader.clone())
    }

    /// What `etcdctl endpoint status` prints on this node, if its member answers.
    pub fn etcd_status(&self, node: &str) -> Option<String> {
        let leader = self.etcd_leader();
        let hardware = self.hardware.lock();
        let id = |node: &str| Some(hardware.machines.keys().position(|name| name == node)? + 1);
        let header = json!({"member_id": id(node), "raft_term": hardware.etcd_term});
        let status = json!({"header": header, "leader": leader.and_then(|leader| id(&leader))});
        let machine = hardware.machines.get(node)?;
        let answers = machine.etcd_serves() && machine.kubelet_reports();
        answers
            .then(|| json!([{"Endpoint": "https://127.0.0.1:2379", "Status": status}]).to_string())
    }
}
