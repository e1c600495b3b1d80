//! OpenShift: its objects, and what they say of the cluster's health.

mod api;
mod etcd;
mod objects;
pub mod operators;
mod own_operator;
pub mod pools;
mod sources;

pub use self::api::*;
pub use self::objects::*;
pub use self::sources::*;
