//! All that talks to Kubernetes.

mod api;
pub mod checkpoint;
pub mod cleanup;
mod collection;
pub mod command;
pub mod control;
mod error;
pub mod events;
pub mod feed;
mod hand_back;
pub mod identity;
pub mod kubeconfig;
pub mod lease;
pub mod own_operator;
pub mod permissions;
pub mod read;
pub mod reboot_pod;
pub mod world;
pub mod write;

pub use self::{
    api::{Api, Call, Connect, Reply},
    collection::Collection,
    error::{Backoff, Error, patiently},
};

/// Holds the lease and the checkpoint, so that any two drills on a cluster meet.
pub const HOME: &str = "upheaval";
const OWNER_LABEL: (&str, &str) = ("app.kubernetes.io/managed-by", "upheaval");

/// The metadata of an object that we make, labelled so that `cleanup` finds it.
fn our_metadata(name: &str) -> serde_json::Value {
    serde_json::json!({"name": name, "labels": {OWNER_LABEL.0: OWNER_LABEL.1}})
}
