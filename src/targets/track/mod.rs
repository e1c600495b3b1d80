//! `upgrade.track`: progress and health, for the targets that do not change the objects themselves.

mod answers;
mod baseline;
mod budget;
mod entry;
mod expression;
mod fields;
mod judgement;
mod names;
mod newcomers;
mod objects;
mod pattern;
mod preflight;
mod status;
mod template;
mod tracker;
mod versions;
mod workload;
mod workload_plan;

pub use self::answers::{Question, Queue};
pub use self::baseline::*;
pub use self::entry::reference_with_defaults;
pub use self::judgement::TrackedObject;
pub use self::tracker::*;
pub use self::workload::is_new_pod;
