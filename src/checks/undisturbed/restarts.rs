//! Finds a rollout that no change of the workload's spec has asked for.

use serde::{Deserialize, Serialize};

use super::objects::WorkloadSample;

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct RestartTracker {
    generation: i64,
    template: u64,
    state: RolloutState,
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
enum RolloutState {
    /// It has not come to rest since its template was written, so any new revision is expected.
    #[default]
    Expected,
    AtRest {
        revision: String,
    },
    /// Its controller has found a new revision in the same spec. This few pods have been of it.
    Unexpected {
        from: String,
        fewest_updated: u32,
    },
}

impl RestartTracker {
    /// Returns the revision that it had, if this sample shows that pods of a needless one have begun to
    /// replace the others. `has_gap` says that changes since the last sample may have gone unseen.
    pub fn observe(&mut self, sample: &WorkloadSample, has_gap: bool) -> Option<String> {
        // An API server of another release may spell the same template in another way. And in a gap, a
        // template may have been changed and changed back.
        let is_rewritten = sample.metadata.generation != self.generation
            && (has_gap || sample.template != self.template);
        if is_rewritten || !sample.rolls_out_unaided {
            self.state = RolloutState::Expected;
        }
        (self.generation, self.template) = (sample.metadata.generation, sample.template);
        if !sample.is_status_current {
            return None;
        }
        let updated = sample.updated_pods;
        let is_at_rest = sample.rolls_out_unaided
            && updated > 0
            && updated == sample.wanted_pods
            && updated == sample.pods;
        let needless = match &mut self.state {
            RolloutState::Expected if is_at_rest => None,
            RolloutState::Expected => return None,
            RolloutState::AtRest { revision } => {
                // A DaemonSet names no revision, and counts its outdated pods.
                let is_new = if sample.replicas.is_some() {
                    *revision != sample.revision
                } else {
                    updated < sample.pods
                };
                match is_new {
                    true if has_gap && updated > 0 && sample.replicas.is_some() => {
                        Some(revision.clone())
                    }
                    true if updated < sample.wanted_pods => {
                        self.state = RolloutState::Unexpected {
                            from: revision.clone(),
                            fewest_updated: updated,
                        };
                        return None;
                    }
                    _ => return None,
                }
            }
            // The controller has changed its mind before it replaced a pod.
            RolloutState::Unexpected { from, .. }
                if *from == sample.revision && sample.replicas.is_some() =>
            {
                None
            }
            RolloutState::Unexpected { from, fewest_updated } if updated > *fewest_updated => {
                Some(from.clone())
            }
            RolloutState::Unexpected { fewest_updated, .. } => {
                *fewest_updated = updated;
                return None;
            }
        };
        self.state = match needless {
            None => RolloutState::AtRest { revision: sample.revision.clone() },
            Some(_) => RolloutState::Expected,
        };
        needless
    }
}
