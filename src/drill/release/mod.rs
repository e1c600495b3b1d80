//! An OpenShift release as the thing upgraded.

mod operators;
mod preflight;
mod standing;

use serde_json::json;

pub use self::operators::{components, current_components, progress};
use super::{
    health::{self, Problem},
    objects::{ClusterVersion, DesiredUpdate, Meta, Pool, Release},
    snapshot::{Snapshot, Source},
    state::{Direction, Lag, Mark, Plan, Round},
    target::{Findings, Pools, Reading, Standing, Target, Write},
};
use crate::config::{Drill, Hop};

pub struct Releases {
    drill: Drill,
    hops: Vec<Hop>,
}

impl Releases {
    pub fn new(drill: &Drill, hops: &[Hop]) -> Self {
        Self { drill: drill.clone(), hops: hops.to_vec() }
    }
}

/// The hop with whatever the cluster already knows of it.
fn resolve(version: &ClusterVersion, hop: &Hop) -> Release {
    let status = &version.status;
    match hop {
        Hop::Version(wanted) => {
            let offered = status.available_updates.iter().find(|update| update.version == *wanted);
            offered
                .cloned()
                .unwrap_or_else(|| Release { version: wanted.clone(), image: String::new() })
        }
        Hop::Image(image) => {
            let wanted = Release { version: String::new(), image: image.clone() };
            let mut known = status
                .available_updates
                .iter()
                .chain(status.history.iter().map(|entry| &entry.release));
            // A tag may have moved since the cluster last saw it.
            let same = known.find(|release| wanted.digest().is_some() && release.same_as(&wanted));
            Release {
                version: same.map(|release| release.version.clone()).unwrap_or_default(),
                ..wanted
            }
        }
    }
}

/// Why a ClusterVersion that has completed is still not at rest.
pub fn unrest(version: &ClusterVersion) -> Option<String> {
    let conditions = &version.status.conditions;
    let complaint =
        ["Failing", "Degraded", "Progressing"].iter().find_map(|kind| conditions.when(kind, true));
    if let Some(condition) = complaint {
        return Some(format!("the ClusterVersion is {}: {}", condition.kind, condition.words()));
    }
    let words = conditions
        .get("Available")
        .map_or_else(|| "it has no such condition".to_owned(), |it| it.words());
    (!conditions.is_true("Available"))
        .then(|| format!("the ClusterVersion is not Available: {words}"))
}

/// Why a cluster that had reached the leg's target is not there now.
fn left_its_target(version: &ClusterVersion, reading: &Reading) -> Option<String> {
    if let Some(unrest) = unrest(version) {
        Some(unrest)
    } else if !reading.laggards().is_empty() {
        Some(reading.stuck())
    } else if !matches!(reading.standing, Standing::Reached(_)) {
        Some("the cluster no longer reports the target as complete".to_owned())
    } else {
        let reports = reading.components.iter().any(|component| component.counted);
        (!reports).then(|| "no operator of the release reports".to_owned())
    }
}

fn pools(snapshot: &Snapshot, problems: &[Problem]) -> Option<Pools> {
    let unfinished: Vec<_> =
        problems.iter().filter(|it| it.is_of_a_pool()).map(Problem::to_string).collect();
    if !unfinished.is_empty() {
        let nodes_left = snapshot.pools().map(Pool::nodes_left).fold(0, u32::saturating_add);
        return Some(Pools::Unfinished { why: unfinished.join("; "), nodes_left });
    }
    snapshot.pools().next()?;
    let updated = snapshot.pools().filter_map(|pool| pool.status.conditions.when("Updated", true));
    Some(Pools::Done(updated.filter_map(|condition| condition.last_transition_time).max()))
}

impl Target for Releases {
    fn sources(&self, _: &Snapshot) -> Vec<Source> {
        vec![Source::Version, Source::Operators, Source::Pools, Source::Infrastructure]
    }

    fn hops(&self) -> usize {
        self.hops.len()
    }

    fn preflight(&self, snapshot: &Snapshot, hop: usize) -> Findings {
        preflight::check(&self.drill, &self.hops, hop, snapshot)
    }

    fn plan(&self, snapshot: &Snapshot, hop: usize) -> Plan {
        let (Some(version), Some(hop)) = (snapshot.version(), self.hops.get(hop)) else {
            return Plan::default();
        };
        Plan {
            from: version.status.desired.clone(),
            to: resolve(version, hop),
            baseline: operators::baseline(snapshot),
            earlier: version.spec.desired_update.clone(),
            ..Plan::default()
        }
    }

    fn size(&self, snapshot: &Snapshot) -> u32 {
        u32::try_from(operators::baseline(snapshot).len()).unwrap_or(u32::MAX)
    }

    fn marked<'a>(&self, snapshot: &'a Snapshot) -> Vec<&'a Meta> {
        snapshot.version().map(|version| &version.metadata).into_iter().collect()
    }

    fn read(&self, snapshot: &Snapshot, round: &Round) -> Reading {
        let Some(version) = snapshot.version() else {
            let standing = Standing::Foreign("the ClusterVersion was deleted".to_owned());
            return Reading { standing, to: round.plan.to.clone(), ..Reading::default() };
        };
        let mut to = round.plan.to.clone();
        let upgrade = round.leg().filter(|leg| leg.mark.direction == Direction::Upgrade);
        if let Some(stored) = upgrade.and_then(|leg| standing::as_stored(version, &leg.mark)) {
            to.image.clone_from(&stored.image);
        }
        if version.status.desired.same_as(&to) {
            to.version.clone_from(&version.status.desired.version);
        }
        let going_back = round.leg().is_some_and(|leg| leg.mark.direction != Direction::Upgrade);
        let no_leftovers = <_>::default();
        let leftovers =
            round.plan.inventory.as_ref().map_or(&no_leftovers, |it| &it.leftover_operators);
        let mut components = components(
            snapshot,
            &to.version,
            going_back.then_some(&round.plan.baseline),
            leftovers,
        );
        let reached = round.leg().is_some_and(|leg| leg.reached.is_some());
        let problems = if reached { health::of_round(snapshot, round) } else { Vec::new() };
        for component in &mut components {
            // The version operator does not wait for one that is only progressing, and the verdict does.
            let unwell = |it: &Problem| !it.is_a_loss() && it.operator() == Some(&component.name);
            if component.counted && problems.iter().any(unwell) {
                component.lag.get_or_insert(Lag::Progressing);
            }
        }
        let conditions = &version.status.conditions;
        let remark = conditions.when("Failing", true).or(conditions.when("Progressing", true));
        let undone = round.leg().filter(|leg| standing::lacks_our_rollback(version, &leg.mark));
        let reading = Reading {
            standing: standing::of(version, round, &to),
            interference: standing::detour(version, round),
            remainder: undone.and_then(|leg| self.request(snapshot, round, leg.mark.clone())),
            progress: progress(&components, &round.plan.from, &to),
            to,
            components,
            remark: remark
                .map(|condition| format!("The cluster says: {}", condition.words()))
                .unwrap_or_default(),
            pools: reached.then(|| pools(snapshot, &problems)).flatten(),
            ..Reading::default()
        };
        Reading { unrest: reached.then(|| left_its_target(version, &reading)).flatten(), ..reading }
    }

    fn request(&self, snapshot: &Snapshot, round: &Round, mut mark: Mark) -> Option<Write> {
        let version = snapshot.version()?;
        let by_image = |release: &Release, force| {
            Some(DesiredUpdate { architecture: String::new(), release: release.clone(), force })
        };
        let update = match mark.direction {
            Direction::Upgrade => {
                mark.earlier.clone_from(&version.spec.desired_update);
                let hop =
                    self.hops.get(super::rounds::hop_of(round.plan.number, self.hops.len()))?;
                // Only a version that the user named is held against the image.
                let version =
                    if let Hop::Version(version) = hop { version.clone() } else { String::new() };
                by_image(
                    &Release { version, image: mark.to.image.clone() },
                    self.drill.upgrade.force,
                )
            }
            Direction::Rollback => {
                by_image(&mark.from, self.drill.rollback.as_ref().is_none_or(|it| it.force))
            }
            Direction::Withdrawal => round.leg()?.mark.earlier.clone(),
        };
        mark.stale =
            standing::complaints(version).map(|condition| condition.fingerprint()).collect();
        Write::marked(Source::Version, &version.metadata, &mark, json!({"desiredUpdate": update}))
    }
}
