//! Chooses the workload to patch next. Stages are upgraded in order, and rolled back in reverse.

use std::time::Duration;

use serde_json::{Map, json};

use super::ownership;
use super::rollout::Rollout;
use crate::config::DrillSettings;
use crate::effect::Write;
use crate::objects::{Condition, Container};
use crate::snapshot::{Snapshot, Source};
use crate::state::{Direction, RequestAnnotation};
use crate::targets::target::annotated_patch;

/// If a stage's rollback is refused, the earlier stages wait for only half of `acceptTimeout`.
pub fn next_write(
    settings: &DrillSettings,
    snapshot: &Snapshot,
    rollouts: &[Rollout],
    leg: &RequestAnnotation,
) -> Option<Write> {
    let mut unwritten = open_stage(rollouts, leg);
    unwritten.retain(|it| !it.requested);
    if leg.direction != Direction::Upgrade {
        let limit = settings.upgrade.accept_timeout / 2;
        let overdue = |it: &&Rollout| refusal(snapshot, it).is_some_and(|(_, time)| time >= limit);
        if !unwritten.is_empty() && unwritten.iter().all(overdue) {
            return remaining_rollback(snapshot, rollouts, leg);
        }
        unwritten.sort_by_key(|it| refusal(snapshot, it));
    }
    match unwritten.first() {
        Some(rollout) => patch(rollout, leg),
        None => rollouts.iter().find_map(|rollout| rollout.delete_blocking_pod()),
    }
}

/// A rollback that has not been written yet, whether or not its stage has come.
pub fn remaining_rollback(
    snapshot: &Snapshot,
    rollouts: &[Rollout],
    leg: &RequestAnnotation,
) -> Option<Write> {
    let unwritten = rollouts.iter().rev().filter(|it| it.involved && !it.requested);
    patch(unwritten.min_by_key(|it| refusal(snapshot, it))?, leg)
}

/// The rollouts of the first stage that has not converged, in the order of the leg's direction.
fn open_stage<'a>(rollouts: &'a [Rollout], leg: &RequestAnnotation) -> Vec<&'a Rollout<'a>> {
    let stages = |wanted: fn(&Rollout) -> bool| {
        rollouts.iter().filter(move |it| wanted(it)).map(|it| it.entry.stage)
    };
    // Once a stage has begun, the earlier ones stay closed, even if a fault unsettles them again.
    let begun = || stages(|it| it.requested);
    let open = stages(|it| it.involved && !(it.requested && it.converged()));
    let stage = if leg.direction == Direction::Upgrade {
        open.filter(|stage| Some(*stage) >= begun().max()).min()
    } else {
        let reached = begun().min().unwrap_or(u32::MAX);
        let unwritten = stages(|it| it.involved && !it.requested);
        open.filter(|stage| *stage <= reached).chain(unwritten).max()
    };
    rollouts.iter().filter(|it| it.involved && Some(it.entry.stage) == stage).collect()
}

fn patch(rollout: &Rollout, leg: &RequestAnnotation) -> Option<Write> {
    let Rollout { entry, controller, original, .. } = rollout;
    let wanted = if leg.direction == Direction::Upgrade { &entry.images } else { original };
    let (spec, mut pod) = (&controller.spec.template.spec, Map::new());
    let change = |it: &Container| Some(json!({"name": it.name, "image": wanted.get(&it.name)?}));
    for (key, list) in [("containers", &spec.containers), ("initContainers", &spec.init_containers)]
    {
        let changed = Vec::from_iter(list.iter().filter_map(change));
        if !changed.is_empty() {
            pod.insert(key.to_owned(), changed.into());
        }
    }
    let request = RequestAnnotation {
        images: original.clone(),
        replaced: rollout.stored.clone(),
        owners: ownership::earlier_owners(controller, entry),
        stale: Vec::from_iter(rollout.missed_deadline_condition().map(Condition::fingerprint)),
        ..leg.clone()
    };
    let spec = json!({"template": {"spec": pod}});
    annotated_patch(Source::workload(&entry.id), &controller.metadata, &request, spec)
}

/// If the workload refuses our writes: its position in the retry order, and for how long it has.
fn refusal(snapshot: &Snapshot, rollout: &Rollout) -> Option<(usize, Duration)> {
    let source = Source::workload(&rollout.entry.id);
    let mut refused = snapshot.refused_writes.iter().enumerate();
    refused.find(|(_, it)| it.0 == source).map(|(turn, it)| (turn, it.1))
}
