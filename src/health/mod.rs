//! The one rule of health: is all that the inventory lists there, and well?
//!
//! The preflight, the guard, `status` and the settle period all ask it. They differ only in what they
//! do with its answer.

pub mod control_plane;
pub mod guard;
pub mod hold;
pub mod inventory;
pub mod kube_system;
pub mod nodes;
pub mod probes;
mod rule;
pub mod sources;
pub mod topology;
pub mod workloads;

pub use self::rule::*;
