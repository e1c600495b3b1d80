//! `audit`: the platform's DaemonSets roll in a way that an upgrade can bear.

mod check;
mod update_strategy;

pub use self::check::KIND;
pub use self::update_strategy::*;
