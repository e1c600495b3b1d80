//! Which cluster this is, and of what kind.

use serde::Deserialize;

use super::{Api, Call, Collection, Error, read};
use crate::drill::objects::{ClusterVersion, Named};

#[derive(Debug, Clone, PartialEq)]
pub struct Identity {
    /// Of the namespace `kube-system`, which every cluster has.
    pub uid: String,
    /// The ClusterVersion's `clusterID`, on OpenShift.
    pub cluster_id: Option<String>,
}

impl Identity {
    pub fn openshift(&self) -> bool {
        self.cluster_id.is_some()
    }

    /// The one to show, and to pin.
    pub fn id(&self) -> &str {
        self.cluster_id.as_deref().filter(|id| !id.is_empty()).unwrap_or(&self.uid)
    }

    pub fn answers_to(&self, id: &str) -> bool {
        self.uid.eq_ignore_ascii_case(id) || self.id().eq_ignore_ascii_case(id)
    }
}

pub async fn has_openshift_apis(api: &Api) -> Result<bool, Error> {
    #[derive(Deserialize)]
    struct Groups {
        groups: Vec<Group>,
    }
    #[derive(Deserialize)]
    struct Group {
        name: String,
    }
    let Groups { groups } = api.call(Call::get("/apis")).await?;
    Ok(groups.iter().any(|group| group.name == Collection::VERSIONS.group))
}

pub async fn identify(api: &Api) -> Result<Identity, Error> {
    // Where a read is forbidden, the preflight names the permission along with any others.
    let system: Named = match api.call(Collection::NAMESPACES.get("kube-system")).await {
        Err(error) if error.code() == Some(403) => Named::default(),
        system => system?,
    };
    let mut cluster_id = None;
    if has_openshift_apis(api).await? {
        api.expect_served(Collection::VERSIONS.resource);
        cluster_id =
            match read::all::<ClusterVersion>(api, &Collection::VERSIONS.named("version")).await {
                Err(error) if error.code() == Some(403) => Some(String::new()),
                versions => versions?.pop().map(|version| version.spec.cluster_id),
            };
    }
    Ok(Identity { uid: system.metadata.uid, cluster_id })
}
