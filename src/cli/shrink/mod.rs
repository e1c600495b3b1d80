//! `upheaval shrink`.

mod command;
mod progress;
mod record;
mod search;
mod subject;
mod tries;

pub use self::command::{ShrinkArgs, shrink};
pub use self::record::*;
pub use self::search::*;
