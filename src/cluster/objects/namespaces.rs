//! A set of namespaces that need not be named one by one.

use std::collections::BTreeSet;
use std::fmt;

use super::OWN_NAMESPACE;
use crate::common::text::join_first;

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum NamespaceSet {
    Named(BTreeSet<String>),
    AllButThePlatforms,
    All,
}

impl NamespaceSet {
    /// An empty name, as of an object that is in no namespace, is left out.
    pub fn from_names(names: impl IntoIterator<Item: Into<String>>) -> Self {
        Self::Named(names.into_iter().map(Into::into).filter(|name| !name.is_empty()).collect())
    }

    pub fn contains(&self, namespace: &str) -> bool {
        match self {
            _ if namespace.is_empty() => false,
            Self::Named(names) => names.contains(namespace),
            Self::AllButThePlatforms => {
                !["kube-", "openshift-"].iter().any(|start| namespace.starts_with(start))
                    && !["openshift", OWN_NAMESPACE].contains(&namespace)
            }
            Self::All => true,
        }
    }

    /// Those that it names.
    pub fn names(&self) -> impl Iterator<Item = &String> {
        match self {
            Self::Named(names) => Some(names).into_iter().flatten(),
            Self::AllButThePlatforms | Self::All => None.into_iter().flatten(),
        }
    }
}

impl fmt::Display for NamespaceSet {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Named(names) if names.is_empty() => f.write_str("no namespace"),
            Self::Named(names) => f.write_str(&join_first(names, 20, ", ")),
            Self::AllButThePlatforms => f.write_str("all namespaces but kube-* and openshift-*"),
            Self::All => f.write_str("all namespaces"),
        }
    }
}
