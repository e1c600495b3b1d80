//! One list and one watch for all of a drill's workloads of a kind in a namespace, or for their pods.
//! The snapshot still has a table for each, so nothing that judges it knows the difference.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::Source;
use crate::cluster::objects::{Collection, Object, Pod};

/// Up to this many workloads are read one by one, to avoid reading their whole namespace.
const MAX_READ_SINGLY: usize = 4;

/// The sources that one request serves.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct SharedSource {
    /// What is asked of the API.
    pub request: Source,
    /// Sorted. A lone member is also the request.
    pub members: Arc<[Source]>,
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
            match source.workload_id() {
                Some(_) => {
                    let (_, members) =
                        groups.entry(source.collection.unfiltered()).or_insert((index, Vec::new()));
                    members.push(source);
                }
                None => requests.push((index, source.into())),
            }
        }
        for (whole, (index, mut members)) in groups {
            members.sort();
            if members.len() > MAX_READ_SINGLY
                && may_share(&whole)
                && let Some(first) = members.first()
            {
                let request = first.as_shared_request(whole);
                requests.push((index, Self { request, members: members.into() }));
            } else {
                requests.extend(members.into_iter().map(|member| (index, member.into())));
            }
        }
        requests.sort_by_key(|(index, _)| *index);
        requests.into_iter().map(|(_, request)| request).collect()
    }

    pub fn member_index(&self, object: &Object) -> Option<usize> {
        if self.members.len() == 1 {
            return Some(0);
        }
        let (kind, name) = match object.as_type::<Pod>() {
            Some(pod) => pod.summary.owner.workload()?,
            None => (self.members.first()?.workload_id()?.kind, object.meta().name.as_str()),
        };
        let found = self.members.binary_search_by_key(&Some((kind, name)), |member| {
            member.workload_id().map(|id| (id.kind, id.name.as_str()))
        });
        found.ok()
    }
}
