//! Chooses the workload to patch next. Stages are upgraded in order, and rolled back in reverse.

use std::time::Duration;

use serde_json::{Map, json};

use super::image_rollout::ImageRollout;
use super::ownership;
use super::settings::WorkloadUpgrade;
use super::state::WorkloadRequest;
use super::summary::OwnRollout;
use crate::cluster::effect::Write;
use crate::cluster::objects::Container;
use crate::cluster::snapshot::{Snapshot, Source, SourcePurpose};
use crate::config::DrillSettings;
use crate::health::workloads::WorkloadWithPods;
use crate::journal::{Direction, RequestAnnotation, RoundPlan, TargetState};
use crate::targets::target::annotated_patch;

pub type StagedRollout<'a> = (&'a WorkloadUpgrade, &'a OwnRollout);

#[derive(Clone, Copy)]
pub struct Stages<'a> {
    pub snapshot: &'a Snapshot,
    pub plan: &'a RoundPlan,
    pub rollouts: &'a [StagedRollout<'a>],
    pub leg: &'a RequestAnnotation,
}

impl<'a> Stages<'a> {
    /// If a stage's rollback is refused, the earlier stages wait for only half of `acceptTimeout`.
    pub fn next_write(self, settings: &DrillSettings) -> Option<Write> {
        let mut unwritten = self.unwritten_in_open_stage();
        if self.leg.direction != Direction::Upgrade {
            let limit = settings.upgrade.accept_timeout / 2;
            let overdue = |entry: &&WorkloadUpgrade| {
                self.refusal(entry).is_some_and(|(_, time)| time >= limit)
            };
            if !unwritten.is_empty() && unwritten.iter().all(overdue) {
                return self.remaining_rollback();
            }
            unwritten.sort_by_key(|entry| self.refusal(entry));
        }
        match unwritten.first() {
            Some(entry) => self.patch(entry),
            None => self
                .rollouts
                .iter()
                .find_map(|(_, own)| own.delete_blocking_pod.as_deref())
                .cloned(),
        }
    }

    /// A rollback that has not been written yet, whether or not its stage has come.
    pub fn remaining_rollback(self) -> Option<Write> {
        let unwritten = self
            .rollouts
            .iter()
            .rev()
            .filter(|(_, rollout)| rollout.involved && !rollout.requested);
        self.patch(unwritten.map(|(entry, _)| entry).min_by_key(|entry| self.refusal(entry))?)
    }

    /// The workloads that still need their write, of the first stage that has not converged, in the order of the leg's direction.
    fn unwritten_in_open_stage(self) -> Vec<&'a WorkloadUpgrade> {
        let stages = |wanted: fn(&OwnRollout) -> bool| {
            self.rollouts
                .iter()
                .filter(move |(_, rollout)| wanted(rollout))
                .map(|(entry, _)| entry.stage)
        };
        // Once a stage has begun, the earlier ones stay closed, even if a fault unsettles them again.
        let begun = stages(|rollout| rollout.requested);
        let open = stages(|rollout| rollout.involved && !(rollout.requested && rollout.converged));
        let stage = if self.leg.direction == Direction::Upgrade {
            let reached = begun.max();
            open.filter(|stage| Some(*stage) >= reached).min()
        } else {
            let reached = begun.min().unwrap_or(u32::MAX);
            let unwritten = stages(|rollout| rollout.involved && !rollout.requested);
            open.filter(|stage| *stage <= reached).chain(unwritten).max()
        };
        let in_stage = self.rollouts.iter().filter(|(entry, _)| Some(entry.stage) == stage);
        let unwritten = in_stage.filter(|(_, rollout)| rollout.involved && !rollout.requested);
        unwritten.map(|(entry, _)| *entry).collect()
    }

    fn patch(self, entry: &WorkloadUpgrade) -> Option<Write> {
        let live = WorkloadWithPods::find(self.snapshot, &entry.id)?;
        image_patch(ImageRollout::new(live, entry, self.plan, Some(self.leg)), self.leg)
    }

    /// If the workload refuses our writes: its position in the retry order, and for how long it has.
    fn refusal(self, entry: &WorkloadUpgrade) -> Option<(usize, Duration)> {
        let is_workload = |source: &Source| matches!(&source.purpose, SourcePurpose::Workload(id) if *id == entry.id);
        let mut refused = self.snapshot.refused_writes.iter().enumerate();
        let (turn, (_, time)) = refused.find(|(_, (source, _))| is_workload(source))?;
        Some((turn, *time))
    }
}

fn image_patch(images: ImageRollout, leg: &RequestAnnotation) -> Option<Write> {
    let ImageRollout { entry, rollout, original, stored, .. } = images;
    let controller = rollout.live.controller;
    let wanted = if leg.direction == Direction::Upgrade { &entry.images } else { &original };
    let spec = &controller.spec.template.spec;
    let mut pod = Map::new();
    let change = |container: &Container| {
        Some(json!({"name": container.name, "image": wanted.get(&container.name)?}))
    };
    for (key, list) in [("containers", &spec.containers), ("initContainers", &spec.init_containers)]
    {
        let changed = Vec::from_iter(list.iter().filter_map(change));
        if !changed.is_empty() {
            pod.insert(key.to_owned(), changed.into());
        }
    }
    let state = WorkloadRequest {
        original_images: original,
        replaced: stored,
        owners: ownership::earlier_owners(controller, entry),
        stale: Vec::from_iter(rollout.missed_deadline().map(|failure| failure.fingerprint)),
    };
    let request = RequestAnnotation { target_state: TargetState::new(&state), ..leg.clone() };
    let spec = json!({"template": {"spec": pod}});
    annotated_patch(Source::workload(&entry.id), &controller.metadata, &request, spec)
}
