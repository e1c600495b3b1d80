//! What has changed between the journal and the snapshot, as entries for the journal.

mod changes;
mod settle;
mod versions;

pub use self::changes::*;
pub use self::versions::versions_event;
