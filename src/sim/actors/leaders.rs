//! Who leads: the holders of controllers' Leases, and what etcd's members say of theirs.

use std::sync::Arc;

use serde_json::json;

use super::hardware::{Role, SimulatedHost};
use super::world::{ChangeTopic, World};
use crate::sim::hooks::Impaired;
use crate::sim::kinds::Kind;

/// One master holds all of `Setup::leases`, until it or its controller fails.
pub async fn hold_leases(world: Arc<World>) {
    let (changes, mut holder) = (world.changes(&[ChangeTopic::Machines]), String::new());
    let can_hold = |it: &SimulatedHost| {
        it.role == Role::Master && it.serves() && !it.lacks(Impaired::Controller)
    };
    loop {
        let machines = world.machines();
        let next = machines.iter().find(|(_, it)| can_hold(it)).map(|(name, _)| name.clone());
        if let Some(next) = next.filter(|_| !machines.get(&holder).is_some_and(can_hold)) {
            for (namespace, name) in &world.setup.leases {
                let spec = json!({"holderIdentity": format!("{next}_simulated")});
                let lease =
                    json!({"metadata": {"namespace": namespace, "name": name}, "spec": spec});
                world.merge_or_create(Kind::Lease, lease).await;
            }
            holder = next;
        }
        changes.wait(None).await;
    }
}

impl World {
    /// `None` without a quorum.
    pub fn etcd_leader(&self) -> Option<String> {
        self.has_quorum().then(|| self.hardware.lock().etcd_leader.clone())
    }

    /// What `etcdctl endpoint status` prints on this node, if its member answers.
    pub fn etcd_status(&self, node: &str) -> Option<String> {
        let (leader, hardware) = (self.etcd_leader(), self.hardware.lock());
        let id =
            |node: &str| hardware.machines.keys().position(|it| it == node).map(|index| index + 1);
        let header = json!({"member_id": id(node), "raft_term": hardware.etcd_term});
        let status = json!({"header": header, "leader": leader.and_then(|it| id(&it))});
        let answers =
            hardware.machines.get(node).is_some_and(|it| it.etcd_serves() && it.kubelet_reports());
        answers
            .then(|| json!([{"Endpoint": "https://127.0.0.1:2379", "Status": status}]).to_string())
    }
}
