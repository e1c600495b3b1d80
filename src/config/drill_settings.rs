//! The top level of a drill file, without the keys that targets, faults and checks add.

use std::path::Path;
use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::probes::validate_probes;
use super::{
    AnyDuration, As, ClusterId, CommandValueType, EvidenceSettings, Field, HoldSettings, KeyError,
    LabSettings, LabelSelector, OnFailure, OwnName, Probe, PrometheusEndpoint, RepeatSettings,
    ResetSettings, RollbackAt, RollbackSettings, Seed, Timeout, UpgradeSettings, Webhook,
    unordered,
};

#[derive(Debug, Clone, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct DrillSettings {
    /// Names the drill in reports, and its output folder.
    #[serde(with = "As::<OwnName>")]
    pub name: String,
    /// Repeats a run's random choices. Drawn and recorded if left out.
    #[serde(default, with = "As::<Option<Seed>>")]
    pub seed: Option<u64>,
    /// Which cluster the drill is for, and which of its nodes vote.
    #[serde(default, skip_serializing_if = "ClusterSettings::is_empty")]
    pub cluster: ClusterSettings,
    /// Runs the drill in a new lab on this machine, which ends with it.
    pub lab: Option<LabSettings>,
    /// How to find etcd's leader, for a fault that is aimed by that.
    pub etcd: Option<EtcdSettings>,
    /// What is upgraded, and how long it may take. Required unless `duration` or --to-image is given.
    pub upgrade: UpgradeSettings,
    /// In place of `upgrade`: for how long faults start, with nothing upgraded.
    #[serde(default, with = "As::<Option<Timeout>>")]
    pub duration: Option<Duration>,
    /// With `duration`: as `upgrade.settle`.
    #[serde(default, with = "As::<Option<AnyDuration>>")]
    settle: Option<Duration>,
    /// With `duration`: as `upgrade.settleTimeout`.
    #[serde(default, with = "As::<Option<Timeout>>")]
    settle_timeout: Option<Duration>,
    /// When to turn back. No rollback if left out.
    pub rollback: Option<RollbackSettings>,
    /// HTTP endpoints to watch for outages, and budgets for the API probes.
    #[serde(default)]
    pub probes: Vec<Probe>,
    /// The Prometheus that the checks promql and alerts ask.
    pub prometheus: Option<PrometheusEndpoint>,
    /// More evidence to keep when a round fails.
    pub evidence: Option<EvidenceSettings>,
    /// Runs the drill again and again.
    pub repeat: Option<RepeatSettings>,
    /// Rebuilds the cluster after a failed round, and between the tries of `upheaval shrink`.
    pub reset: Option<ResetSettings>,
    /// Webhooks that are called as the drill goes on.
    #[serde(default, serialize_with = "unordered")]
    pub notify: Vec<Webhook>,
    /// Keeps a ClusterOperator named upheaval while the drill runs.
    #[serde(default)]
    pub publish_operator: bool,
}

#[derive(Debug, Clone, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
#[schemars(extend("minProperties" = 1))]
pub struct ClusterSettings {
    /// ClusterVersion's clusterID, or the UID of kube-system. Any other cluster is refused.
    #[serde(default, with = "As::<Option<ClusterId>>")]
    pub id: Option<String>,
    /// A label selector for the nodes that vote in etcd. If left out: told from their roles and pods.
    #[serde(default, with = "As::<LabelSelector>")]
    pub voters: Option<String>,
}

#[derive(Debug, Clone, PartialEq, Deserialize, Serialize, JsonSchema)]
pub struct EtcdSettings {
    /// A program that prints the leader's node, and its arguments. Without it, etcd's pods are asked.
    #[serde(with = "As::<CommandValueType>")]
    leader: Vec<String>,
}

impl ClusterSettings {
    fn is_empty(&self) -> bool {
        *self == Self::default()
    }
}

impl DrillSettings {
    /// Applies the rules that span keys, and the defaults that follow from other keys.
    pub fn validate(&mut self, root: &Field, folder: &Path) -> Result<(), KeyError> {
        let cluster = root.key("cluster");
        if let Some(voters) = cluster.get("voters").filter(|_| self.cluster.voters.is_none()) {
            let fix = "name the voters' label, like node-role.example.com/etcd";
            return Err(voters.refuse("an empty selector matches every node", fix));
        }
        if root.get("cluster").is_some() && self.cluster.is_empty() {
            return Err(cluster.refuse("`id` is missing", "add `id` or `voters`, or remove it"));
        }
        let stray = ["settle", "settleTimeout"].iter().find_map(|key| Some((key, root.get(key)?)));
        if self.duration.is_some() {
            if let Some(field) = root.get("rollback") {
                let cause = "a drill of faults alone has nothing to roll back";
                return Err(field.refuse(cause, "remove `rollback`"));
            }
            self.upgrade.settle = self.settle.take().unwrap_or(self.upgrade.settle);
            self.upgrade.settle_timeout = self.settle_timeout.take().unwrap_or_default();
            self.upgrade.validate(root)?;
        } else if let Some((key, field)) = stray {
            let fix = format!("check the indentation: it belongs at upgrade.{key}");
            return Err(field.refuse("this key is only for a drill with `duration`", fix));
        } else {
            self.upgrade.validate(&root.key("upgrade"))?;
        }
        self.probes =
            validate_probes(std::mem::take(&mut self.probes), &root.key("probes"), folder)?;
        if let Some(lab) = &self.lab {
            lab.validate(&root.key("lab"), folder)?;
            // Both are about a cluster that this drill does not reach, and `reset` would rebuild that.
            (self.cluster.id, self.reset) = (None, None);
        }
        if let Some(repeat) = &mut self.repeat {
            repeat.validate(&root.key("repeat"))?;
        }
        if let Some(prometheus) = &self.prometheus {
            prometheus.validate(&root.key("prometheus"))?;
        }
        // Whether one of the checks runs during the upgrade is known only once they are read.
        let has_budget =
            self.probes.iter().any(|probe| probe.budget.is_some()) || root.get("checks").is_some();
        let Some(rollback) = &self.rollback else { return Ok(()) };
        rollback.validate(&root.key("rollback"), self.repeat.is_some(), has_budget)
    }

    pub fn etcd_leader(&self) -> Option<&[String]> {
        Some(&self.etcd.as_ref()?.leader)
    }

    pub fn hold(&self) -> Option<&HoldSettings> {
        self.rollback.as_ref()?.hold.as_ref()
    }

    /// Whether it has `then: upgrade`.
    pub fn retries_upgrade(&self) -> bool {
        self.rollback.as_ref().is_some_and(|rollback| rollback.then.is_some())
    }

    pub fn may_roll_back(&self) -> bool {
        self.rollback.is_some() || self.on_failure() == OnFailure::Rollback
    }

    /// A drill that plans a rollback means to end on the old version, also after a failure.
    pub fn on_failure(&self) -> OnFailure {
        let default =
            if self.rollback_at().is_some() { OnFailure::Rollback } else { OnFailure::Leave };
        self.upgrade.on_failure.unwrap_or(default)
    }

    pub fn rollback_at(&self) -> Option<&RollbackAt> {
        self.rollback.as_ref()?.at.as_ref()
    }
}
