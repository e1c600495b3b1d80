//! A small Kubernetes API: a store, with reads, watches and writes over it.

pub mod call;
mod patch;
mod read;
pub mod reply;
pub mod selector;
pub mod server;
pub mod status_error;
pub mod store;
mod validate;
pub mod watch;
mod write;
