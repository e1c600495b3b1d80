//! All that talks to Kubernetes.

pub mod kubeconfig;
