//! `upgrade.helm`: the user's own Helm upgrades a release, and rolls it back.

mod manifest;
mod programs;
mod settings;
mod target;

pub use self::target::*;
