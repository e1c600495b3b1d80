//! Deployments, StatefulSets and DaemonSets as the thing upgraded.

mod ownership;
mod preflight;
mod rollout;

use std::{collections::BTreeMap, time::Duration};

use serde_json::{Map, Value, json};

use self::rollout::Rollout;
use super::{
    health::workloads::LiveWorkload,
    objects::{Controller, Meta, Release},
    snapshot::{Snapshot, Source},
    state::{Direction, Mark, Plan, Progress, Round},
    target::{Findings, Reading, Standing, Target, Write},
    text::some_of,
};
use crate::config::{Drill, OnFailure, Workload, WorkloadId, WorkloadKind};

type Images = BTreeMap<String, String>;

pub struct Workloads {
    /// In stage order.
    entries: Vec<Workload>,
    rolls_back_on_failure: bool,
    /// How long a stage that refuses its rollback holds up the earlier ones.
    patience: Duration,
}

fn controller<'a>(snapshot: &'a Snapshot, id: &WorkloadId) -> Option<&'a Controller> {
    snapshot.only(&Source::Workload(id.clone()))
}

/// The current images of the containers that the entry names.
fn images_of(controller: &Controller, entry: &Workload) -> Images {
    let mut images = controller.spec.template.spec.images();
    images.retain(|container, _| entry.images.contains_key(container));
    images
}

fn label<'a>(images: impl Iterator<Item = &'a Images>) -> Release {
    let mut names: Vec<_> = images.flat_map(Images::values).cloned().collect();
    names.dedup();
    Release { version: some_of(&names, 3, ", "), image: String::new() }
}

impl Workloads {
    pub fn new(drill: &Drill, entries: &[Workload]) -> Self {
        let mut entries = entries.to_vec();
        entries.sort_by_key(|entry| entry.stage);
        Self {
            entries,
            rolls_back_on_failure: drill.upgrade.on_failure == OnFailure::Rollback,
            patience: drill.upgrade.accept_timeout / 2,
        }
    }

    fn next_write(&self, snapshot: &Snapshot, rollouts: &[Rollout], leg: &Mark) -> Option<Write> {
        let mut owed = open_stage(rollouts, leg);
        owed.retain(|it| !it.requested);
        if leg.direction != Direction::Upgrade {
            let lasting = |it: &&Rollout| {
                refusal(snapshot, it).is_some_and(|(_, lasted)| lasted >= self.patience)
            };
            if !owed.is_empty() && owed.iter().all(lasting) {
                return remainder(snapshot, rollouts, leg);
            }
            owed.sort_by_key(|it| refusal(snapshot, it));
        }
        match owed.first() {
            Some(rollout) => patch(rollout, leg),
            None => rollouts.iter().find_map(|rollout| rollout.unstick()),
        }
    }

    /// Those that are still ours to change, and what someone else has done to any.
    fn rollouts<'a>(
        &'a self,
        snapshot: &'a Snapshot,
        plan: &'a Plan,
        leg: Option<&Mark>,
    ) -> (Vec<Rollout<'a>>, Vec<String>) {
        let (mut rollouts, mut interference) = (Vec::new(), Vec::new());
        for entry in &self.entries {
            match Rollout::new(snapshot, entry, plan, leg) {
                None => interference.push(format!("{} was deleted", entry.id)),
                Some(it) if it.controller.metadata.deletion_timestamp.is_some() => {
                    interference.push(format!("{} was deleted, and awaits a finalizer", entry.id))
                }
                Some(rollout) => {
                    interference.extend(rollout.interference.clone());
                    rollouts.extend((!rollout.taken_over).then_some(rollout));
                }
            }
        }
        (rollouts, interference)
    }
}

/// The rollouts of the first stage that has not converged, in the order of the leg's direction.
fn open_stage<'a, 'b>(rollouts: &'b [Rollout<'a>], leg: &Mark) -> Vec<&'b Rollout<'a>> {
    // A stage that was begun holds the earlier ones open no longer: a reboot may unsettle them again.
    let begun = rollouts.iter().filter(|it| it.requested).map(|it| it.entry.stage);
    let open = rollouts
        .iter()
        .filter(|it| it.involved && !(it.requested && it.converged()))
        .map(|it| it.entry.stage);
    let stage = match leg.direction {
        Direction::Upgrade => open.filter(|stage| Some(*stage) >= begun.clone().max()).min(),
        _ => {
            let owed = rollouts
                .iter()
                .filter(|it| it.involved && !it.requested)
                .map(|it| it.entry.stage)
                .max();
            let reached = begun.min();
            open.filter(|stage| reached.is_none_or(|reached| *stage <= reached)).max().max(owed)
        }
    };
    rollouts.iter().filter(|it| it.involved && Some(it.entry.stage) == stage).collect()
}

fn patch(rollout: &Rollout, leg: &Mark) -> Option<Write> {
    let wanted =
        if leg.direction == Direction::Upgrade { &rollout.entry.images } else { &rollout.original };
    let template = &rollout.controller.spec.template.spec;
    let mut pod = Map::new();
    for (key, containers) in
        [("containers", &template.containers), ("initContainers", &template.init_containers)]
    {
        let changed = containers
            .iter()
            .filter_map(|it| Some(json!({"name": it.name, "image": wanted.get(&it.name)?})));
        let changed: Vec<Value> = changed.collect();
        if !changed.is_empty() {
            pod.insert(key.to_owned(), changed.into());
        }
    }
    let stale = rollout
        .missed_deadline_condition()
        .map(|condition| condition.fingerprint())
        .into_iter()
        .collect();
    let mark = Mark {
        images: rollout.original.clone(),
        replaced: images_of(rollout.controller, rollout.entry),
        owners: ownership::earlier_owners(rollout.controller, rollout.entry),
        stale,
        ..leg.clone()
    };
    let source = Source::Workload(rollout.entry.id.clone());
    Write::marked(source, &rollout.controller.metadata, &mark, json!({"template": {"spec": pod}}))
}

/// Its place in the turn of those that have refused a write, and for how long it has.
fn refusal(snapshot: &Snapshot, rollout: &Rollout) -> Option<(usize, Duration)> {
    let source = Source::Workload(rollout.entry.id.clone());
    let mut refused = snapshot.refused_writes.iter().enumerate();
    refused.find(|(_, it)| it.0 == source).map(|(turn, it)| (turn, it.1))
}

/// A rollback that is still owed, whether or not its stage has come.
fn remainder(snapshot: &Snapshot, rollouts: &[Rollout], leg: &Mark) -> Option<Write> {
    let owed = rollouts.iter().rev().filter(|it| it.involved && !it.requested);
    patch(owed.min_by_key(|it| refusal(snapshot, it))?, leg)
}

fn standing(rollouts: &[Rollout], round: &Round, interference: Option<&String>) -> Standing {
    if round.leg().is_none() {
        return Standing::Pending;
    }
    if !rollouts.iter().any(Rollout::is_marked) {
        let why = "the record of this run's request is gone from the workloads, so the run is no longer in charge";
        return Standing::Foreign(interference.map_or(why, String::as_str).to_owned());
    }
    let failure = |it: &Rollout| it.refused_by_admission().or_else(|| it.missed_deadline());
    if let Some(failure) = rollouts.iter().find_map(failure) {
        return Standing::Failed(failure);
    }
    match rollouts.iter().all(|it| !it.involved || it.requested && it.converged()) {
        true => Standing::Reached(None),
        false => Standing::Working,
    }
}

impl Target for Workloads {
    fn sources(&self, known: &Snapshot) -> Vec<Source> {
        let sources = self.entries.iter().flat_map(|Workload { id, .. }| {
            let pods =
                controller(known, id).map(|it| Source::Pods(id.clone(), it.spec.selector.query()));
            // A Deployment says in a condition why it cannot make pods. The others only post Events.
            let events = (id.kind != WorkloadKind::Deployment)
                .then(|| Source::FailedCreates(id.namespace.clone()));
            [Source::Workload(id.clone())].into_iter().chain(pods).chain(events)
        });
        sources.collect()
    }

    fn hops(&self) -> usize {
        1
    }

    fn preflight(&self, snapshot: &Snapshot, _: usize) -> Findings {
        let problems =
            self.entries.iter().flat_map(|entry| preflight::problems(snapshot, entry)).collect();
        Findings { problems, notes: Vec::new() }
    }

    fn plan(&self, snapshot: &Snapshot, _: usize) -> Plan {
        let mut plan =
            Plan { to: label(self.entries.iter().map(|entry| &entry.images)), ..Plan::default() };
        for entry in &self.entries {
            let Some(controller) = controller(snapshot, &entry.id) else { continue };
            plan.baseline.insert(entry.id.to_string(), images_of(controller, entry));
            let pods = LiveWorkload::find(snapshot, &entry.id)
                .into_iter()
                .flat_map(|it| it.running_pods());
            if let Some(most) = pods.max_by_key(|group| group.count()) {
                plan.revisions.insert(entry.id.to_string(), most.pod.shape.revision.clone());
            }
        }
        plan.from =
            label(self.entries.iter().filter_map(|entry| plan.baseline.get(&entry.id.to_string())));
        plan
    }

    fn size(&self, snapshot: &Snapshot) -> u32 {
        let desired = |entry: &Workload| Some(LiveWorkload::find(snapshot, &entry.id)?.desired());
        self.entries.iter().filter_map(desired).fold(0, u32::saturating_add)
    }

    fn marked<'a>(&self, snapshot: &'a Snapshot) -> Vec<&'a Meta> {
        self.entries
            .iter()
            .filter_map(|entry| controller(snapshot, &entry.id))
            .map(|it| &it.metadata)
            .collect()
    }

    fn read(&self, snapshot: &Snapshot, round: &Round) -> Reading {
        let (to, leg) = (round.plan.to.clone(), round.leg().map(|leg| &leg.mark));
        let (rollouts, mut interference) = self.rollouts(snapshot, &round.plan, leg);
        let stays =
            round.leg().is_some_and(|leg| round.is_last_leg(leg)) && !self.rolls_back_on_failure;
        if stays && !interference.is_empty() {
            interference.extend(rollouts.iter().filter_map(Rollout::way_back));
        }
        let interference = (!interference.is_empty()).then(|| interference.join("; "));
        let updated =
            rollouts.iter().map(Rollout::updated_and_available).fold(0, u32::saturating_add);
        let total = self.size(snapshot);
        Reading {
            standing: standing(&rollouts, round, interference.as_ref()),
            interference,
            unrest: rollouts
                .iter()
                .find_map(|it| Some(format!("{}: {}", it.entry.id, it.outgoing_pods()?))),
            notes: rollouts.iter().filter_map(Rollout::rewritten).collect(),
            to,
            progress: (total > 0).then_some(Progress { updated, total }),
            components: rollouts.iter().map(Rollout::component).collect(),
            pod_mixes: rollouts
                .iter()
                .filter_map(|it| Some((it.entry.id.to_string(), it.recreate_mix()?)))
                .collect(),
            follow_up: leg.and_then(|leg| self.next_write(snapshot, &rollouts, leg)),
            remainder: leg
                .filter(|leg| leg.direction == Direction::Rollback)
                .and_then(|leg| remainder(snapshot, &rollouts, leg)),
            ..Reading::default()
        }
    }

    fn request(&self, snapshot: &Snapshot, round: &Round, mark: Mark) -> Option<Write> {
        self.next_write(snapshot, &self.rollouts(snapshot, &round.plan, Some(&mark)).0, &mark)
    }
}
