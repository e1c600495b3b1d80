//! The health of the machine config pools.

use super::problem::{Part, PoolProblem, Problem, loss};
use crate::drill::{
    objects::Pool,
    snapshot::{Snapshot, Source},
    state::Inventory,
};

pub fn problems(snapshot: &Snapshot, inventory: &Inventory) -> Vec<Problem> {
    let lost = inventory.pools.iter().filter_map(|(name, had)| {
        let now = snapshot.get::<Pool>(&Source::Pools, name);
        loss(Part::Pool(name.clone()), &had.uid, now.map(|it| it.metadata.uid.as_str()))
    });
    // Workers are often kept paused on purpose, and no upgrade touches them then.
    let kept_paused = |pool: &Pool| {
        pool.spec.paused && inventory.pools.get(&pool.metadata.name).is_none_or(|had| had.paused)
    };
    let judged = snapshot
        .pools()
        .filter(|it| it.is_of_the_control_plane() || inventory.whole_release && !kept_paused(it));
    let unwell = judged.flat_map(|pool| {
        let had = inventory.pools.get(&pool.metadata.name);
        let empty = pool.status.machine_count == 0 && had.is_some_and(|it| it.machines > 0);
        let problems = [
            pool.degraded().map(PoolProblem::Degraded),
            pool.spec.paused.then_some(PoolProblem::Paused),
            empty.then_some(PoolProblem::Empty),
            pool.updating().map(PoolProblem::Updating),
        ];
        problems.into_iter().flatten().map(|it| Problem::Pool(pool.metadata.name.clone(), it))
    });
    lost.chain(unwell).collect()
}
