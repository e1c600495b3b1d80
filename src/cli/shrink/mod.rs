//! `upheaval shrink`.

mod args;
mod command;
mod progress;
mod record;
mod search;
mod subject;
mod tries;

pub use self::args::ShrinkArgs;
pub use self::command::shrink;
pub use self::record::*;
pub use self::search::*;
