//! `upheaval shrink`.

mod args;
mod command;
mod progress;
mod subject;
mod tries;

pub use self::args::ShrinkArgs;
pub use self::command::shrink;
