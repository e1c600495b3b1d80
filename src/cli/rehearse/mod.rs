//! `upheaval rehearse`: a drill of Kubernetes on a copy of a cluster, in a lab.

mod advice;
mod args;
mod command;
mod copy;
mod edits;
mod folder;

pub use self::args::RehearseArgs;
pub use self::command::rehearse;
