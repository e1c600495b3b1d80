//! The drill that `upheaval init` prints.

use serde_json::Value;

use crate::cluster::objects::{WorkloadId, WorkloadObject};
use crate::common::text::{join_first, sanitize};

/// Marks what a person has to supply. A drill with it in any value is refused.
pub const PLACEHOLDER: &str = "FILL-ME-IN";
/// More would not be a short drill.
const MAX_WORKLOADS: usize = 8;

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
        let limits = "  timeout: 20m # for the upgrade, and again for the rollback\n  settle: 2m # healthy for this long at the end\n  onFailure: rollback\n";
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

    fn rollback_point_yaml(&self) -> &'static str {
        let pods = self.shown_workloads().map(|(_, workload)| {
            u64::from(workload.spec.replicas.unwrap_or(workload.status.replicas))
        });
        match self.upgrade {
            SuggestedUpgrade::Release { .. } => "50% # of the release's operators updated",
            _ if pods.sum::<u64>() == 1 => "100% # one pod has no half-way",
            _ => "50% # of the pods updated",
        }
    }

    fn faults_yaml(&self) -> String {
        let why = match self.voters {
            0 => "No master is visible".to_owned(),
            few => format!("With {few} etcd member(s), a reboot of a master would lose quorum"),
        };
        match (&self.upgrade, self.workloads.first()) {
            (SuggestedUpgrade::Release { .. }, _) if self.voters >= 3 => {
                "reboots: # of the masters, one at a time\n  mode: mixed # some clean shutdowns, some hard resets\n".to_owned()
            }
            _ if self.voters >= 3 => "reboots: # of a master\n  delay: 0s..5s # a rollout is over in minutes\n  max: 1\n".to_owned(),
            (_, Some((id, object))) => format!(
                "# {why}, so this deletes a pod.\nfaults:\n  - kind: delete-pod\n    pods: {{namespace: {}, selector: {}}}\n    delay: 0s..5s\n    max: 1\n",
                yaml_quoted(&id.namespace),
                yaml_quoted(&object.spec.selector),
            ),
            (_, None) => format!("# {why}. To reboot workers:\n# reboots: {{selector: node-role.kubernetes.io/worker}}\n"),
        }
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
             upgrade:\n{upgrade}\nrollback:\n  at: {}\n\n{}",
            sanitize(&self.server),
            yaml_quoted(&self.cluster_id),
            self.rollback_point_yaml(),
            self.faults_yaml(),
        )
    }
}
