//! One list and one watch for all of a drill's workloads of a kind in a namespace, or for their pods.
//! The snapshot still has a table for each, so nothing that judges it knows the difference.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::source::{Source, SourcePurpose};
use crate::cluster::objects::{Collection, Object, Pod, WorkloadId};

/// Up to this many are read one by one, which spares reading the rest of their namespace.
const MOST_READ_SINGLY: usize = 4;

/// The sources that one request serves.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct SharedSource {
    /// What is asked of the API.
    pub request: Source,
    /// In order. If there is only one, it is the request.
    pub members: Arc<[Source]>,
}

fn workload_of(source: &Source) -> Option<&WorkloadId> {
    match &source.purpose {
        SourcePurpose::Workload(id) | SourcePurpose::WorkloadPods(id) => Some(id),
        _ => None,
    }
}

impl From<Source> for SharedSource {
    fn from(source: Source) -> Self {
        Self { request: source.clone(), members: [source].into() }
    }
}

impl SharedSource {
    /// In the order of `sources`. `may_share` says whether a whole collection may be read.
    pub fn group(sources: Vec<Source>, may_share: impl Fn(&Collection) -> bool) -> Vec<Self> {
        let mut groups = BTreeMap::<_, (usize, Vec<Source>)>::new();
        let mut requests = Vec::new();
        for (index, source) in sources.into_iter().enumerate() {
            match workload_of(&source) {
                Some(_) => groups
                    .entry(source.collection.unfiltered())
                    .or_insert((index, Vec::new()))
                    .1
                    .push(source),
                None => requests.push((index, source.into())),
            }
        }
        for (whole, (index, mut members)) in groups {
            members.sort();
            match members.first().filter(|_| members.len() > MOST_READ_SINGLY && may_share(&whole))
            {
                Some(first) => requests.push((
                    index,
                    Self { request: first.widened_to(whole), members: members.into() },
                )),
                None => requests.extend(members.into_iter().map(|it| (index, it.into()))),
            }
        }
        requests.sort_by_key(|(index, _)| *index);
        requests.into_iter().map(|(_, it)| it).collect()
    }

    /// The index of the member that this object belongs to, if any.
    pub fn member_of(&self, object: &Object) -> Option<usize> {
        if self.members.len() == 1 {
            return Some(0);
        }
        let (kind, name) = match object.as_type::<Pod>() {
            Some(pod) => pod.summary.owner.workload()?,
            None => (workload_of(self.members.first()?)?.kind, object.meta().name.as_str()),
        };
        let found = self.members.binary_search_by_key(&Some((kind, name)), |it| {
            workload_of(it).map(|id| (id.kind, id.name.as_str()))
        });
        found.ok()
    }
}
