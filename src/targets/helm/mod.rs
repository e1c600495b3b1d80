//! `upgrade.helm`: the user's own Helm upgrades a release, and rolls it back.

mod dropped;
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

pub use self::dropped::DroppedByCharts;
pub use self::state::{HelmPlan, first_revision};
pub use self::target::*;
