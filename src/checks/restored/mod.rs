//! `kind: restored`: what the cluster held before the upgrade is there afterwards.

mod check;
mod judge;
mod listing;
mod observer;
mod record;
mod scope;

pub use self::check::KIND;
pub use self::scope::RecordScope;
