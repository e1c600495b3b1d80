//! `upgrade.workloads`: new images for Deployments, StatefulSets and DaemonSets.

pub mod obstacles;
mod ownership;
mod preflight;
mod rollout;
mod settings;
mod stages;
mod summary;
mod target;

pub use self::target::*;
