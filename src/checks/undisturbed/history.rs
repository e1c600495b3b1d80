//! What the watches have shown of every workload in a round, and what is wrong with that.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::capacity::{AutoscalerRange, CapacityTracker, may_be_drills_write};
use super::objects::{Autoscaler, WorkloadSample};
use super::restarts::RestartTracker;
use crate::targets::UpgradeScope;

pub const RESTARTS: &str = "no-needless-restarts";
pub const CAPACITY: &str = "capacity-is-kept";

/// Whose doing a change of a workload's size may be.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Stage {
    #[default]
    Upgrade,
    /// The rollback is due, and the upgrade's last writes may still arrive.
    Turning,
    Rollback,
    /// Nothing is being upgraded or rolled back.
    Idle,
}

#[derive(Debug, Serialize, Deserialize)]
struct WorkloadHistory {
    uid: String,
    restarts: RestartTracker,
    /// Only in the drill's namespaces.
    capacity: Option<CapacityTracker>,
}

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct RoundHistory {
    /// Both are by `KIND/NAMESPACE/NAME` of the workload.
    workloads: BTreeMap<String, WorkloadHistory>,
    autoscalers: BTreeMap<String, AutoscalerRange>,
    #[serde(skip)]
    stage: Stage,
    /// The failures that have not been taken yet, each after its check's ID.
    #[serde(skip)]
    pub failures: Vec<(&'static str, String)>,
}

impl RoundHistory {
    pub fn observe_workload(
        &mut self,
        label: String,
        sample: &WorkloadSample,
        upgrade: &UpgradeScope,
        has_gap: bool,
    ) {
        if self.workloads.get(&label).is_none_or(|known| known.uid != sample.metadata.uid) {
            let is_in_scope = upgrade.namespaces.contains(&sample.metadata.namespace);
            let capacity = CapacityTracker::new(sample).filter(|_| is_in_scope);
            let uid = sample.metadata.uid.clone();
            self.workloads
                .insert(label.clone(), WorkloadHistory { uid, restarts: <_>::default(), capacity });
        }
        let Some(history) = self.workloads.get_mut(&label) else { return };
        if let Some(from) = history.restarts.observe(sample, has_gap) {
            let revisions = if from.is_empty() {
                String::new()
            } else {
                format!(", {} in place of {from}", sample.revision)
            };
            let message = format!(
                "the pods of {label} were replaced by those of a new revision{revisions}, while its spec did not change"
            );
            self.failures.push((RESTARTS, message));
        }
        let is_by_drill = self.stage != Stage::Idle
            && !has_gap
            && may_be_drills_write(sample.scaled_by.as_ref(), upgrade);
        if let Some(capacity) = &mut history.capacity {
            capacity.observe(sample, is_by_drill);
        }
    }

    pub fn forget_workload(&mut self, label: &str) {
        self.workloads.remove(label);
    }

    pub fn observe_autoscaler(&mut self, autoscaler: &Autoscaler, is_before_round: bool) {
        let is_original = is_before_round
            || self.autoscalers.get(&autoscaler.target).is_some_and(|known| known.is_original);
        let range = AutoscalerRange { min: autoscaler.min, max: autoscaler.max, is_original };
        self.autoscalers.insert(autoscaler.target.clone(), range);
    }

    pub fn forget_autoscaler(&mut self, autoscaler: &Autoscaler) {
        self.autoscalers.remove(&autoscaler.target);
    }

    fn capacities(&mut self) -> impl Iterator<Item = (&String, &mut CapacityTracker)> {
        self.workloads
            .iter_mut()
            .filter_map(|(label, history)| Some((label, history.capacity.as_mut()?)))
    }

    /// What a leg means a workload to have is known once the leg has ended, so it is judged then.
    pub fn enter_stage(&mut self, stage: Stage) {
        let leg = match std::mem::replace(&mut self.stage, stage) {
            earlier if earlier == stage => return,
            Stage::Upgrade => Some("upgrade"),
            Stage::Rollback => Some("rollback"),
            Stage::Turning | Stage::Idle => None,
        };
        let autoscalers = self.autoscalers.clone();
        let dips = Vec::from_iter(self.capacities().filter_map(|(label, capacity)| {
            let dip = capacity.describe_dip(autoscalers.get(label).copied());
            capacity.begin_leg();
            Some((CAPACITY, format!("the {} scaled {label} {}", leg?, dip?)))
        }));
        self.failures.extend(dips);
    }

    /// Once the rollback has settled.
    pub fn judge_final_sizes(&mut self) {
        for (label, history) in
            self.workloads.iter().filter(|(label, _)| !self.autoscalers.contains_key(*label))
        {
            let shortfall = history.capacity.as_ref().and_then(CapacityTracker::describe_shortfall);
            self.failures.extend(
                shortfall.map(|size| (CAPACITY, format!("the rollback left {label} {size}"))),
            );
        }
    }

    /// How many workloads each of the two checks follows.
    pub fn counts(&self) -> [usize; 2] {
        [
            self.workloads.len(),
            self.workloads.values().filter(|history| history.capacity.is_some()).count(),
        ]
    }
}
