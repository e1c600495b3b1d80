//! Internals of the `upheaval` binary, exposed for its tests. Nothing here is a stable API.
#![doc(hidden)]

pub mod cli;
pub mod clock;
pub mod cluster;
pub mod config;
pub mod drill;
pub mod input;
pub mod journal;
pub mod report;
pub mod serve;
pub mod sim;
pub mod supervisor;
mod worker;
