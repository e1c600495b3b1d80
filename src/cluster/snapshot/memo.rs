//! Caches what was computed about the workloads, and tracks which have changed since. Otherwise one
//! change among thousands of workloads would mean judging them all.

use std::any::Any;
use std::collections::BTreeSet;
use std::sync::Arc;

use parking_lot::Mutex;

use super::{Source, SourcePurpose};
use crate::cluster::objects::WorkloadId;

#[derive(Debug, Default)]
pub struct ChangedWorkloads {
    workloads: BTreeSet<WorkloadId>,
    namespaces: BTreeSet<String>,
}

impl ChangedWorkloads {
    pub fn is_empty(&self) -> bool {
        self.workloads.is_empty() && self.namespaces.is_empty()
    }

    pub fn contains(&self, id: &WorkloadId) -> bool {
        self.workloads.contains(id) || self.namespaces.contains(&id.namespace)
    }
}

type MemoState = Option<(Arc<dyn Any + Send + Sync>, ChangedWorkloads)>;

#[derive(Debug, Default)]
pub struct WorkloadMemo(Mutex<MemoState>);

impl WorkloadMemo {
    /// `refresh` is given the value that it returned last time, if any.
    pub fn refresh<T: Any + Send + Sync>(
        &self,
        refresh: impl FnOnce(Option<(Arc<T>, ChangedWorkloads)>) -> Arc<T>,
    ) -> Arc<T> {
        let known = self.0.lock().take();
        let value =
            refresh(known.and_then(|(value, changed)| Some((value.downcast().ok()?, changed))));
        *self.0.lock() = Some((value.clone(), ChangedWorkloads::default()));
        value
    }

    /// Marks the workloads whose cached results may depend on this source.
    pub fn mark_changed(&self, source: &Source) {
        let Some((_, changed)) = &mut *self.0.lock() else { return };
        changed.workloads.extend(source.workload_id().cloned());
        if source.purpose == SourcePurpose::Explanation {
            changed.namespaces.extend(source.collection.namespace.clone());
        }
    }
}
