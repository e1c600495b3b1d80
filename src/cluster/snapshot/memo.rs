//! What has been worked out about the workloads, and which of them have changed since. Without this,
//! every change to one of thousands of workloads would mean judging them all.

use std::any::Any;
use std::collections::BTreeSet;
use std::mem::take;
use std::sync::Arc;

use parking_lot::{Mutex, MutexGuard};

use super::source::{Source, SourcePurpose};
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

type Known = Option<(Arc<dyn Any + Send + Sync>, ChangedWorkloads)>;

#[derive(Debug, Default)]
pub struct WorkloadMemo(Mutex<Known>);

impl Clone for WorkloadMemo {
    fn clone(&self) -> Self {
        Self::default()
    }
}

impl WorkloadMemo {
    fn known(&self) -> MutexGuard<'_, Known> {
        self.0.lock()
    }

    /// `refresh` is given the value that it returned last time, if any.
    pub fn refresh<T: Any + Send + Sync>(
        &self,
        refresh: impl FnOnce(Option<(Arc<T>, ChangedWorkloads)>) -> Arc<T>,
    ) -> Arc<T> {
        let known = take(&mut *self.known());
        let value = refresh(known.and_then(|(it, changed)| Some((it.downcast().ok()?, changed))));
        *self.known() = Some((value.clone(), ChangedWorkloads::default()));
        value
    }

    /// Marks whatever may have been worked out from this source.
    pub fn forget(&self, source: &Source) {
        let Some((_, changed)) = &mut *self.known() else { return };
        match &source.purpose {
            SourcePurpose::Workload(id) | SourcePurpose::WorkloadPods(id) => {
                changed.workloads.insert(id.clone());
            }
            SourcePurpose::Explanation => {
                changed.namespaces.extend(source.collection.namespace.clone())
            }
            _ => {}
        }
    }
}
