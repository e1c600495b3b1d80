//! Finds a workload that a leg scales below what it had, and is meant to have.

use serde::{Deserialize, Serialize};

use super::objects::{Scaler, WorkloadSample};
use crate::cluster::objects::is_deployment_tool;
use crate::targets::UpgradeScope;

/// The range in which an autoscaler keeps a workload.
#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub struct AutoscalerRange {
    pub min: u32,
    pub max: u32,
    /// Whether it was there before the round, so that what the workload had was its choice.
    pub is_original: bool,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct CapacityTracker {
    /// What it had before the round, or less if someone else has scaled it down since.
    had: u32,
    replicas: u32,
    max_unavailable: u32,
    /// The lowest that the current leg has set.
    #[serde(skip)]
    lowest: Option<u32>,
    /// Whether the drill set the present size, and no chart says that it is right.
    #[serde(skip)]
    is_size_unexplained: bool,
}

/// Whether the upgrade or its rollback may have made this write. Autoscalers use the subresource, as
/// `kubectl scale` does. A platform's upgrade deploys nothing into its users' namespaces.
pub fn may_be_drills_write(scaler: Option<&Scaler>, upgrade: &UpgradeScope) -> bool {
    match scaler {
        None => true,
        Some(Scaler { manager, is_by_subresource: true }) => {
            upgrade.runs_users_program && !upgrade.is_platform() && manager.starts_with("kubectl")
        }
        Some(Scaler { manager, .. }) => !(upgrade.is_platform() && is_deployment_tool(manager)),
    }
}

impl CapacityTracker {
    pub fn new(sample: &WorkloadSample) -> Option<Self> {
        let replicas = sample.replicas?;
        Some(Self {
            had: replicas,
            replicas,
            max_unavailable: sample.max_unavailable,
            lowest: None,
            is_size_unexplained: false,
        })
    }

    pub fn observe(&mut self, sample: &WorkloadSample, is_by_drill: bool) {
        let Some(replicas) = sample.replicas.filter(|replicas| *replicas != self.replicas) else {
            return;
        };
        if is_by_drill {
            if replicas < self.replicas {
                self.lowest = Some(self.lowest.map_or(replicas, |lowest| lowest.min(replicas)));
            }
            let is_by_helm =
                sample.scaled_by.as_ref().is_some_and(|scaler| scaler.manager.starts_with("helm"));
            self.is_size_unexplained = !is_by_helm;
        } else if replicas < self.replicas {
            self.had = self.had.min(replicas);
            self.is_size_unexplained = false;
        }
        self.replicas = replicas;
    }

    /// Forgets how low it has been.
    pub fn begin_leg(&mut self) {
        self.lowest = None;
    }

    /// A workload is meant to have what its autoscaler wants, or else what the leg leaves it with.
    pub fn describe_dip(&self, autoscaler: Option<AutoscalerRange>) -> Option<String> {
        let lowest = self.lowest?;
        let (meant, reason) = match autoscaler {
            // An autoscaler leaves alone a workload that was switched off.
            Some(_) if self.replicas == 0 => return None,
            Some(AutoscalerRange { max, is_original: true, .. }) => {
                (self.had.min(max), "its autoscaler wanted")
            }
            Some(AutoscalerRange { min, .. }) => (min, "its autoscaler wants at least"),
            None => (self.replicas, "it is meant to have"),
        };
        let floor = self.had.min(meant).saturating_sub(self.max_unavailable);
        (lowest < floor)
            .then(|| format!("from {} replicas to {lowest}, though {reason} {meant}", self.had))
    }

    /// After a rollback it is meant to have what it had.
    pub fn describe_shortfall(&self) -> Option<String> {
        (self.is_size_unexplained && self.replicas < self.had)
            .then(|| format!("with {} of the {} replicas that it had", self.replicas, self.had))
    }
}
