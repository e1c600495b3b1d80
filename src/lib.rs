//! Internals of the `upheaval` binary, exposed for its tests. Nothing here is a stable API.
#![doc(hidden)]

pub mod checks;
pub mod cli;
pub mod cluster;
pub mod common;
pub mod config;
pub mod drill;
pub mod faults;
pub mod health;
pub mod journal;
pub mod lab;
pub mod platforms;
pub mod report;
pub mod sim;
pub mod supervisor;
pub mod targets;
