//! `audit`: the platform's DaemonSets roll in a way that an upgrade can bear.

mod check;
mod rule;

pub use self::check::KIND;
pub use self::rule::*;
