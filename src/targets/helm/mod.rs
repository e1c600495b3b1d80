//! `upgrade.helm`: the user's own Helm upgrades a release, and rolls it back.

mod dry_run;
mod history;
mod leftovers;
mod manifest;
mod numbers;
mod programs;
mod revision;
mod secrets;
mod settings;
mod state;
mod target;

pub use self::state::{HelmPlan, first_revision};
pub use self::target::*;
