//! `upgrade.workloads`: new images for Deployments, StatefulSets and DaemonSets.

pub mod obstacles;
mod ownership;
mod preflight;
mod rollout;
mod settings;
mod stages;
mod state;
mod summary;
mod target;

pub use self::state::{recorded_owners, upgraded_workloads};
pub use self::target::*;
