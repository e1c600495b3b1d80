//! Finds a smallest schedule that still fails. It decides what to try, and `cli::shrink` runs that.

mod record;
mod search;

pub use self::record::*;
pub use self::search::*;
