//! All code that talks to Kubernetes.

pub mod access_review;
mod api;
pub mod control;
pub mod discovery;
pub mod effect;
mod error;
pub mod events;
pub mod exec;
mod findings;
pub mod hash_key;
pub mod kubeconfig;
pub mod lease;
pub mod objects;
pub mod pace;
pub mod read;
mod request;
pub mod scan;
pub mod snapshot;
pub mod watch;

pub use self::api::*;
pub use self::error::*;
pub use self::findings::PreflightFindings;
pub use self::request::*;
