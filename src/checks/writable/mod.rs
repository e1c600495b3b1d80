//! `kind: writable`: an object that could be written before the upgrade can be written at each stop.

mod check;
mod dry_run;
mod judge;
mod observer;
mod record;
mod refusal;
mod sample;
mod shape;

pub use self::check::KIND;
pub use self::observer::{DETAILS_FILE, ID};
