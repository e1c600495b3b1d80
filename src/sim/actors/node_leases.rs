//! Each kubelet's heartbeat.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use serde_json::json;

use super::{
    machines::Phase,
    world::{Alarm, Topic, World},
};
use crate::sim::{clock::after, kinds::Kind};

pub const NAMESPACE: &str = "kube-node-lease";
/// At any pace, since those who read a lease know this figure.
const RENEW_EVERY: Duration = Duration::from_secs(10);

pub async fn run(world: Arc<World>) {
    let bell = world.bell(&[Topic::Machines]);
    let mut due = BTreeMap::new();
    loop {
        let mut alarm = Alarm::default();
        for name in world.machines().into_keys() {
            world.until(|| world.has_quorum()).await;
            if world.machine(&name).is_none_or(|machine| machine.phase == Phase::Off) {
                due.remove(&name);
            } else if due.get(&name).is_none_or(|due| alarm.passed(*due)) {
                let lease = json!({
                    "metadata": {"namespace": NAMESPACE, "name": name},
                    "spec": {
                        "holderIdentity": name, "leaseDurationSeconds": 40,
                        "renewTime": format!("{:.6}", world.clock.now()),
                    },
                });
                world.merge_or_create(Kind::Lease, lease).await;
                let next = after(RENEW_EVERY);
                alarm.passed(next);
                due.insert(name, next);
            }
        }
        bell.wait(alarm.0).await;
    }
}
