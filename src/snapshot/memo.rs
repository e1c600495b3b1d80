//! What has been worked out about each workload, kept until it or its pods change. Without this, every
//! change to one of thousands of workloads would mean judging them all.

use std::any::Any;
use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use super::source::{Source, SourcePurpose};
use crate::objects::WorkloadId;

type Values = BTreeMap<WorkloadId, Arc<dyn Any + Send + Sync>>;

#[derive(Debug, Default)]
pub struct WorkloadMemo(Mutex<Values>);

impl Clone for WorkloadMemo {
    fn clone(&self) -> Self {
        Self::default()
    }
}

impl WorkloadMemo {
    fn values(&self) -> MutexGuard<'_, Values> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn get_or_make<T: Any + Send + Sync>(
        &self,
        id: &WorkloadId,
        is_valid: impl Fn(&T) -> bool,
        make: impl FnOnce() -> T,
    ) -> Arc<T> {
        let known = self.values().get(id).cloned().and_then(|it| it.downcast::<T>().ok());
        known.filter(|it| is_valid(it)).unwrap_or_else(|| {
            let value = Arc::new(make());
            self.values().insert(id.clone(), value.clone());
            value
        })
    }

    /// Forgets whatever may have been worked out from this source.
    pub fn forget(&self, source: &Source) {
        match &source.purpose {
            SourcePurpose::Workload(id) | SourcePurpose::WorkloadPods(id) => {
                drop(self.values().remove(id))
            }
            SourcePurpose::Explanation => self
                .values()
                .retain(|id, _| source.collection.namespace.as_ref() != Some(&id.namespace)),
            _ => {}
        }
    }
}
