//! What has changed between the journal and the snapshot, as entries for the journal.

mod changes;
mod settle;

pub use self::changes::*;
