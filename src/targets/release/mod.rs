//! `upgrade.to`: an OpenShift release.

mod acceptance;
pub mod leftover;
pub mod operators;
mod preflight;
mod release_name;
mod settled;
mod state;
mod target;

pub use self::target::*;
