//! The drill that `upheaval init` prints.

use std::time::Duration;

use serde_json::Value;

use crate::cluster::objects::{WorkloadId, WorkloadKind, WorkloadObject};
use crate::common::text::{join_first, sanitize};

/// Marks what a person has to supply. A drill with it in any value is refused.
pub const PLACEHOLDER: &str = "FILL-ME-IN";
/// More would not be a short drill.
const MAX_WORKLOADS: usize = 8;
/// A master can take five minutes to serve again.
const LONG_ROLLOUT: Duration = Duration::from_mins(15);

pub struct SuggestedDrill {
    pub server: String,
    pub cluster_id: String,
    /// How many members etcd has, as far as we may see.
    pub voters: usize,
    pub upgrade: SuggestedUpgrade,
    /// What the upgrade changes, if it is not the platform.
    pub workloads: Vec<(WorkloadId, WorkloadObject)>,
}

pub enum SuggestedUpgrade {
    /// With the updates that the cluster offers, the best first.
    Release {
        current: String,
        offered: Vec<String>,
    },
    Helm {
        namespace: String,
        release: String,
    },
    Workloads,
}

/// A value from the cluster, such that YAML reads it as that text.
fn yaml_quoted(text: &str) -> Value {
    sanitize(text).into()
}

fn openshift_yaml(current: &str, offered: &[String]) -> String {
    let to = offered.first().map_or(PLACEHOLDER.to_owned(), |best| yaml_quoted(best).to_string());
    let about = match offered {
        [] => "it offers no update, so give a release image by digest".to_owned(),
        _ => sanitize(&format!("it offers {}", join_first(offered, 4, ", "))),
    };
    format!("  # The cluster runs OpenShift {}, and {about}.\n  to: {to}\n", sanitize(current))
}

fn workload_entry_yaml((id, object): &(WorkloadId, WorkloadObject)) -> String {
    let Some(container) = object.spec.template.spec.containers.first() else {
        return String::new();
    };
    let untagged = container.image.split('@').next().unwrap_or_default();
    let repository = untagged
        .rsplit_once(':')
        .filter(|(_, tag)| !tag.contains('/'))
        .map_or(untagged, |parts| parts.0);
    format!(
        "    - kind: {:?}\n      namespace: {}\n      name: {}\n      # It runs {} now.\n      images: {{{}: {}}}\n      stage: 1\n",
        id.kind,
        yaml_quoted(&id.namespace),
        yaml_quoted(&id.name),
        sanitize(&container.image),
        yaml_quoted(&container.name),
        yaml_quoted(&format!("{repository}:{PLACEHOLDER}")),
    )
}

impl SuggestedDrill {
    fn shown_workloads(&self) -> impl Iterator<Item = &(WorkloadId, WorkloadObject)> {
        self.workloads.iter().take(MAX_WORKLOADS)
    }

    fn upgrade_yaml(&self) -> String {
        let timeout = if self.outlasts_a_fault() { "2h" } else { "20m" };
        let limits = format!(
            "  timeout: {timeout} # for the upgrade, and again for the rollback\n  \
             settle: 2m # healthy for this long at the end\n  onFailure: rollback\n"
        );
        match &self.upgrade {
            SuggestedUpgrade::Release { current, offered } => openshift_yaml(current, offered),
            SuggestedUpgrade::Helm { namespace, release } => {
                let mut metadata = self.workloads.iter().map(|(_, workload)| &workload.metadata);
                let chart = metadata.find_map(|metadata| metadata.label("helm.sh/chart"));
                let chart = chart
                    .map_or(String::new(), |chart| format!(" It has {} now.", sanitize(chart)));
                let release = yaml_quoted(release);
                let namespace = yaml_quoted(namespace);
                format!(
                    "  helm:\n    release: {release}\n    namespace: {namespace}\n    # A path, a reference or a URL.{chart}\n    \
                     chart: {PLACEHOLDER}\n    # version: 2.0.0\n    # set: {{image.tag: \"2\"}}\n{limits}"
                )
            }
            SuggestedUpgrade::Workloads if self.workloads.is_empty() => format!(
                "  # No workload was found that could be rolled out.\n  workloads:\n    - kind: Deployment\n      \
                 namespace: {PLACEHOLDER}\n      name: {PLACEHOLDER}\n      images: {{container: {PLACEHOLDER}}}\n{limits}"
            ),
            SuggestedUpgrade::Workloads => {
                let more = self.workloads.len().checked_sub(MAX_WORKLOADS).filter(|more| *more > 0);
                let more =
                    more.map(|more| format!(" The namespace has {more} more.")).unwrap_or_default();
                let listed = String::from_iter(self.shown_workloads().map(workload_entry_yaml));
                format!(
                    "  # Give each its new image, or remove it.{more}\n  workloads:\n{listed}{limits}"
                )
            }
        }
    }

    /// Whether the first fault would have recovered well before the upgrade is half-way. It errs on the
    /// short side, since a hold suits any rollout.
    fn outlasts_a_fault(&self) -> bool {
        let least_seconds = |(id, object): &(WorkloadId, WorkloadObject)| {
            let pods = object.desired_pods(id.kind);
            let waves = match id.kind {
                WorkloadKind::Deployment => 1,
                WorkloadKind::StatefulSet => pods,
                WorkloadKind::DaemonSet => pods / object.spec.strategy.max_unavailable(pods).max(1),
            };
            u64::from(waves) * u64::from(object.spec.min_ready_seconds)
        };
        let shortest = self.workloads.iter().map(least_seconds).min();
        matches!(self.upgrade, SuggestedUpgrade::Release { .. })
            || shortest.is_some_and(|seconds| seconds >= LONG_ROLLOUT.as_secs())
    }

    fn rollback_yaml(&self) -> String {
        let point = match self.upgrade {
            SuggestedUpgrade::Release { .. } => "at: 50% # of the release's operators updated",
            _ if self.outlasts_a_fault() => "at: 50% # of the pods updated",
            _ => {
                "at: 100% # this rollout is shorter than a fault, so there is no time for two faults\n  \
                 hold: 10s # on the new version, and until the first fault has recovered"
            }
        };
        format!(
            "rollback:\n  {point}\n  # then: upgrade # to upgrade again at the end, and stay there\n"
        )
    }

    /// The keys that place the fault of the upgrade, and those that place the fault of the rollback.
    fn fault_timing_yaml(&self) -> [&'static str; 2] {
        let at_start_of_rollback = "during: rollback, at: 100%, max: 1";
        match self.upgrade {
            SuggestedUpgrade::Release { .. } => ["during: upgrade", "during: rollback"],
            _ if self.outlasts_a_fault() => {
                ["during: upgrade, at: 10%, max: 1", "during: rollback, at: 40%, max: 1"]
            }
            SuggestedUpgrade::Helm { .. } => {
                ["during: [upgrade, hold], at: 0%, max: 2", at_start_of_rollback]
            }
            SuggestedUpgrade::Workloads => {
                ["during: upgrade, at: 0%, max: 1", at_start_of_rollback]
            }
        }
    }

    fn faults_yaml(&self) -> String {
        let why = match self.voters {
            0 => "No master is visible".to_owned(),
            few => format!("With {few} etcd member(s), a reboot of a master would lose quorum"),
        };
        let (about, keys) = match (&self.upgrade, self.workloads.first()) {
            (SuggestedUpgrade::Release { .. }, _) if self.voters >= 3 => (
                "Masters are rebooted one at a time: some cleanly, and some by a hard reset."
                    .to_owned(),
                "kind: reboot, mode: mixed".to_owned(),
            ),
            _ if self.voters >= 3 => (
                "A master gets a hard reset in each leg.".to_owned(),
                "kind: reboot, mode: force".to_owned(),
            ),
            (_, Some((id, object))) => (
                format!("{why}, so a pod is deleted in each leg."),
                format!(
                    "kind: delete-pod, pods: {{namespace: {}, selector: {}}}",
                    yaml_quoted(&id.namespace),
                    yaml_quoted(&object.spec.selector),
                ),
            ),
            (_, None) => {
                return format!(
                    "# {why}. To reboot workers:\n# reboots: {{selector: node-role.kubernetes.io/worker}}\n"
                );
            }
        };
        let [going_up, coming_back] = self.fault_timing_yaml();
        let second_try = if going_up.contains("hold") {
            "  # If this one is over before a pod has changed, as under a hook, it is tried again in the hold.\n"
        } else {
            ""
        };
        format!(
            "# {about}\nfaults:\n{second_try}  - {{name: going-up, {keys}, {going_up}}}\n  \
             - {{name: coming-back, {keys}, {coming_back}}}\n"
        )
    }

    pub fn to_yaml(&self) -> String {
        let upgrade = self.upgrade_yaml();
        let first = if upgrade.contains(PLACEHOLDER) {
            format!("Replace each {PLACEHOLDER}, then see")
        } else {
            "See".to_owned()
        };
        format!(
            "# A drill for {}\n# {first} the plan: upheaval run FILE --dry-run\n\
             # A drill can destroy a cluster. Use one that you can lose.\n\
             apiVersion: upheaval/v1\nkind: Drill\nname: first-drill\n\n\
             # With this line, `run` refuses any other cluster, and no longer asks.\n# cluster: {{id: {}}}\n\n\
             upgrade:\n{upgrade}\n{}\n{}",
            sanitize(&self.server),
            yaml_quoted(&self.cluster_id),
            self.rollback_yaml(),
            self.faults_yaml(),
        )
    }
}
