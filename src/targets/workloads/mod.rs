//! `upgrade.workloads`: new images for Deployments, StatefulSets and DaemonSets.

mod image_rollout;
mod ownership;
mod preflight;

mod settings;
mod stages;
mod state;
mod summary;
mod target;

pub use self::state::{recorded_image_owners, upgraded_workloads};
pub use self::target::*;
