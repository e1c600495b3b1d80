//! `kind: restored`: what the cluster held before the upgrade is there afterwards.

mod check;
mod compare;
mod record;
pub mod scope;

pub use self::check::*;
pub use self::compare::*;
pub use self::record::*;
