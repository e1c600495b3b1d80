//! Objects of any kind, as a drill file names them.

use serde::{Deserialize, Serialize};

use super::{Collection, WorkloadId, WorkloadKind};

/// `namespace` and `name` may be empty.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ObjectReference {
    pub api_version: String,
    pub kind: String,
    pub namespace: String,
    pub name: String,
}

impl ObjectReference {
    pub fn workload_kind(&self) -> Option<WorkloadKind> {
        let mut kinds = WorkloadKind::ALL.into_iter();
        kinds.find(|kind| self.api_version == "apps/v1" && kind.collection().kind == self.kind)
    }

    pub fn workload_id(&self) -> Option<WorkloadId> {
        let Self { namespace, name, .. } = self.clone();
        Some(WorkloadId { kind: self.workload_kind()?, namespace, name })
    }

    pub fn collection(&self) -> Collection {
        let (group, version) = self.api_version.split_once('/').unwrap_or(("", &self.api_version));
        let (group, version, kind) =
            (group.to_owned().into(), version.to_owned().into(), self.kind.clone().into());
        let any = Collection { group, version, kind, ..Collection::new([""; 4]) };
        let all = self.workload_kind().map_or(any, WorkloadKind::collection);
        all.within(&self.namespace).named(&self.name)
    }
}

impl std::fmt::Display for ObjectReference {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let parts =
            [&self.kind, &self.namespace, &self.name].into_iter().filter(|part| !part.is_empty());
        f.write_str(&Vec::from_iter(parts.cloned()).join("/"))
    }
}
