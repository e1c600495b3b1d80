//! `upgrade.track`: progress and health, for the targets that do not change the objects themselves.

mod entry;
mod expression;
mod objects;
mod preflight;
mod status;
mod tracker;
mod workload;

pub use self::entry::complete_reference;
pub use self::objects::TrackedObject;
pub use self::tracker::*;
