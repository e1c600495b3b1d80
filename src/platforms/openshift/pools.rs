//! The health of the machine config pools.

use super::{MACHINE_CONFIG_POOLS, MachineConfigPool};
use crate::cluster::snapshot::Snapshot;
use crate::journal::{HealthProblem, Inventory, InventoryEntries, InventoryEntry, ObjectProblem};

/// The inventory's name for this kind of object.
pub const POOL: &str = "pool";

fn is_in_scope(pool: &MachineConfigPool, inventory: &Inventory) -> bool {
    inventory.whole_platform || pool.is_of_the_control_plane()
}

pub fn inventory_entries(snapshot: &Snapshot, inventory: &Inventory) -> InventoryEntries {
    let pools = snapshot.machine_config_pools().filter(|pool| is_in_scope(pool, inventory));
    let entry = |MachineConfigPool { metadata, spec, status }: &MachineConfigPool| {
        let entry = InventoryEntry {
            uid: metadata.uid.clone(),
            size: status.machine_count,
            paused: spec.paused,
            left_over_from: None,
        };
        (metadata.name.clone(), entry)
    };
    pools.map(entry).collect()
}

pub fn problems(snapshot: &Snapshot, inventory: &Inventory) -> Vec<HealthProblem> {
    let lost = inventory.of_kind(POOL).iter().filter_map(|(name, had)| {
        let now = snapshot.get::<MachineConfigPool>(&MACHINE_CONFIG_POOLS, name);
        ObjectProblem::if_lost(POOL, name, had, now.map(|pool| &pool.metadata))
    });
    let judged = snapshot.machine_config_pools().filter(|pool| is_in_scope(pool, inventory));
    lost.chain(judged.flat_map(|pool| pool_problems(pool, inventory))).collect()
}

fn pool_problems(pool: &MachineConfigPool, inventory: &Inventory) -> Vec<HealthProblem> {
    let name = &pool.metadata.name;
    let paused = pool.spec.paused;
    let had = inventory.of_kind(POOL).get(name);
    // Workers are often kept paused on purpose, and no upgrade touches them then.
    if paused && had.is_none_or(|had| had.paused) && !pool.is_of_the_control_plane() {
        return Vec::new();
    }
    let empty = pool.status.machine_count == 0 && had.is_some_and(|had| had.size > 0);
    let wait = (!paused).then_some("wait for it, or fix it");
    let unpause =
        Some("an upgrade cannot complete while it is paused: set its `spec.paused` to false");
    let states = [
        (pool.degraded_reason().map(|why| format!("is degraded: {why}")), Some("degraded"), wait),
        (paused.then(|| "is paused".to_owned()), Some("paused"), unpause),
        (empty.then(|| "has lost all of its nodes".to_owned()), None, None),
        (pool.describe_update_progress(), Some("updating"), wait),
    ];
    let problem = |(what, state, remedy): (Option<String>, _, Option<_>)| {
        Some(HealthProblem::Object(ObjectProblem {
            kind: POOL,
            name: name.clone(),
            message: format!("pool {name} {}", what?),
            state,
            remedy: remedy.filter(|_| inventory.whole_platform),
            ..ObjectProblem::default()
        }))
    };
    states.into_iter().filter_map(problem).collect()
}
