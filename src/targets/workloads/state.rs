//! What the workloads target stores. It is part of the stored format.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::settings::{Images, WorkloadUpgrade};
use crate::cluster::objects::{Metadata, WorkloadId};
use crate::health::workloads::WorkloadWithPods;
use crate::journal::{RequestAnnotation, RoundPlan};

/// The names of field managers, by the container whose image they owned.
pub type ImageOwners = BTreeMap<String, Vec<String>>;

/// The target's part of a round's plan. All maps are by the workload's ID.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct WorkloadsPlan {
    /// The original images.
    pub baseline: BTreeMap<String, Images>,
    /// The revision hash that most of the pods had.
    pub revisions: BTreeMap<String, String>,
    /// The images that those pods had, where a webhook has made them differ from the template's.
    #[serde(rename = "podImages", skip_serializing_if = "BTreeMap::is_empty")]
    pub pod_images: BTreeMap<String, Images>,
    /// The UIDs of the pods that were terminating already.
    #[serde(rename = "terminatingPods", skip_serializing_if = "BTreeMap::is_empty")]
    pub terminating_pods: BTreeMap<String, BTreeSet<String>>,
}

impl WorkloadsPlan {
    pub fn record_pods(&mut self, live: WorkloadWithPods, entry: &WorkloadUpgrade) {
        let id = entry.id.to_string();
        let terminating = live.terminating_pod_uids();
        if !terminating.is_empty() {
            self.terminating_pods.insert(id.clone(), terminating);
        }
        let Some(pod) = live.typical_pod() else { return };
        let mut images = pod.summary.images.clone();
        images.retain(|container, _| entry.images.contains_key(container));
        if images != entry.current_images(live.controller) {
            self.pod_images.insert(id.clone(), images);
        }
        self.revisions.insert(id, pod.summary.revision.clone());
    }

    pub fn original_images(&self, id: &WorkloadId) -> Images {
        self.baseline.get(&id.to_string()).cloned().unwrap_or_default()
    }
}

/// The target's part of the request on one workload.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct WorkloadRequest {
    /// With these, a user can roll the workload back by hand.
    #[serde(rename = "images")]
    pub original_images: Images,
    /// The images that this request replaced.
    pub replaced: Images,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub owners: ImageOwners,
    /// Fingerprints of the failures that showed before the request, which is not blamed for them.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub stale: Vec<String>,
}

/// The IDs of the workloads that get new images in this round.
pub fn upgraded_workloads(plan: &RoundPlan) -> impl Iterator<Item = &String> {
    plan.target_state.get::<WorkloadsPlan>().revisions.keys()
}

/// Who owned the images before us, according to our annotation on the object.
pub fn recorded_image_owners(object: &Metadata) -> ImageOwners {
    let request = RequestAnnotation::from_object(object).unwrap_or_default();
    request.target_state.get::<WorkloadRequest>().owners.clone()
}
