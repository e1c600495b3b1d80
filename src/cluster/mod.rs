//! All code that talks to Kubernetes.

pub mod access_review;
mod api;
pub mod checkpoint;
pub mod cleanup;
pub mod control;
pub mod discovery;
mod error;
pub mod etcd_leader;
pub mod events;
pub mod exec;
pub mod fault_pod;
mod field_ownership;
pub mod hash_key;
pub mod identity;
pub mod kubeconfig;
pub mod lease;
pub mod outside_world;
pub mod read;
mod request;
pub mod watch;
pub mod write;

pub use self::api::*;
pub use self::error::*;
pub use self::request::*;
