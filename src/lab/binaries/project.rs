//! The projects whose programs a lab runs.

#[derive(Debug, Clone, Copy, PartialEq, Eq, strum::Display)]
pub enum Project {
    Kubernetes,
    #[strum(serialize = "etcd")]
    Etcd,
    Helm,
}

impl Project {
    /// A folder of the user's own must hold these.
    pub(super) fn programs(self) -> &'static [&'static str] {
        match self {
            Self::Kubernetes => &["kube-apiserver", "kube-controller-manager", "kube-scheduler"],
            Self::Etcd => &["etcd"],
            Self::Helm => &["helm"],
        }
    }

    /// Its name on conda-forge, and in the cache.
    pub(super) fn package(self) -> &'static str {
        match self {
            Self::Kubernetes => "kubernetes-server",
            Self::Etcd => "etcd",
            Self::Helm => "kubernetes-helm",
        }
    }

    pub(super) fn version_arguments(self) -> &'static [&'static str] {
        if self == Self::Helm { &["version", "--short"] } else { &["--version"] }
    }
}
