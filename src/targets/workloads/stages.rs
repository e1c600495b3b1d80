//! Chooses the workload to patch next. Stages are upgraded in order, and rolled back in reverse.

use std::time::Duration;

use serde_json::{Map, json};

use super::image_rollout::OwnRollout;
use super::ownership;
use super::settings::WorkloadUpgrade;
use super::state::{WorkloadRequest, WorkloadsPlan};
use super::summary::RolloutSummaries;
use crate::cluster::effect::Write;
use crate::cluster::objects::Container;
use crate::cluster::snapshot::{Snapshot, Source, SourcePurpose};
use crate::config::DrillSettings;
use crate::health::workloads::WorkloadWithPods;
use crate::journal::{Direction, RequestAnnotation, RoundPlan, TargetState};
use crate::targets::obstacles::progress_deadline_error;
use crate::targets::{patch_with_request, track};

#[derive(Clone, Copy)]
pub struct Stages<'a> {
    pub snapshot: &'a Snapshot,
    pub plan: &'a RoundPlan,
    pub summaries: &'a RolloutSummaries,
    pub leg: &'a RequestAnnotation,
}

impl<'a> Stages<'a> {
    /// If a stage's rollback is refused, the earlier stages wait for only half of `acceptTimeout`.
    pub fn next_write(self, settings: &DrillSettings) -> Option<Write> {
        let stage = self.current_stage();
        let mut unwritten =
            Vec::from_iter(self.unpatched_workloads().filter(|entry| Some(entry.stage) == stage));
        if self.leg.direction != Direction::Upgrade {
            let limit = settings.upgrade.accept_timeout / 2;
            let overdue = |entry: &&WorkloadUpgrade| {
                self.write_refusal(entry).is_some_and(|(_, time)| time >= limit)
            };
            if !unwritten.is_empty() && unwritten.iter().all(overdue) {
                return self.next_rollback_patch();
            }
            unwritten.sort_by_key(|entry| self.write_refusal(entry));
        }
        match unwritten.first() {
            Some(entry) => self.image_patch(entry),
            None => Some(*self.summaries.ours().find_map(|own| own.delete_blocking_pod.clone())?),
        }
    }

    /// A rollback that has not been written yet, whether or not its stage has come.
    pub fn next_rollback_patch(self) -> Option<Write> {
        self.image_patch(
            self.unpatched_workloads().rev().min_by_key(|entry| self.write_refusal(entry))?,
        )
    }

    fn unpatched_workloads(self) -> impl DoubleEndedIterator<Item = &'a WorkloadUpgrade> {
        self.summaries.ours().filter(|own| own.awaits_write).map(|own| &own.entry)
    }

    /// The first stage that is not done, in the order of the leg's direction.
    fn current_stage(self) -> Option<u32> {
        let stages = |wanted: fn(&OwnRollout) -> bool| {
            self.summaries.ours().filter(move |own| wanted(own)).map(|own| own.entry.stage)
        };
        // Once a stage has begun, the earlier ones stay closed, even if a fault unsettles them again.
        let begun = stages(|own| own.has_leg_request);
        let open = stages(|own| !own.is_done);
        if self.leg.direction == Direction::Upgrade {
            let reached = begun.max();
            open.filter(|stage| Some(*stage) >= reached).min()
        } else {
            let reached = begun.min().unwrap_or(u32::MAX);
            open.filter(|stage| *stage <= reached).chain(stages(|own| own.awaits_write)).max()
        }
    }

    /// If the workload refuses our writes: its position in the retry order, and for how long it has.
    fn write_refusal(self, entry: &WorkloadUpgrade) -> Option<(usize, Duration)> {
        let mut refused = self.snapshot.refused_writes.iter().enumerate();
        let (turn, (_, time)) = refused.find(|(_, (source, _))| matches!(&source.purpose, SourcePurpose::Workload(id) if *id == entry.id))?;
        Some((turn, *time))
    }

    pub fn image_patch(self, entry: &WorkloadUpgrade) -> Option<Write> {
        let live = WorkloadWithPods::find(self.snapshot, &entry.id)?;
        let controller = live.controller;
        let original = self.plan.target_state.get::<WorkloadsPlan>().original_images(&entry.id);
        let wanted =
            if self.leg.direction == Direction::Upgrade { &entry.images } else { &original };
        let spec = &controller.spec.template.spec;
        let mut pod = Map::new();
        let change = |container: &Container| {
            Some(json!({"name": container.name, "image": wanted.get(&container.name)?}))
        };
        for (key, list) in
            [("containers", &spec.containers), ("initContainers", &spec.init_containers)]
        {
            let changed = Vec::from_iter(list.iter().filter_map(change));
            if !changed.is_empty() {
                pod.insert(key.to_owned(), changed.into());
            }
        }
        // `track` keeps the failures that showed before the request under the same name.
        let is_tracking = track::baseline(self.plan).is_some();
        let of_leg = &self.leg.target_state.get::<WorkloadRequest>().stale;
        let of_leg = if is_tracking { &of_leg[..] } else { &[] };
        let own = progress_deadline_error(live).map(|failure| failure.fingerprint);
        let state = WorkloadRequest {
            original_images: original,
            replaced: entry.current_images(controller),
            owners: ownership::original_image_owners(controller, entry),
            stale: of_leg.iter().cloned().chain(own).collect(),
        };
        let request =
            RequestAnnotation { target_state: TargetState::new(&state), ..self.leg.clone() };
        let spec = json!({"template": {"spec": pod}});
        patch_with_request(Source::workload(&entry.id), &controller.metadata, &request, spec)
    }
}
