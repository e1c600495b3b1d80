//! What an engineer would fetch when a round fails, kept before the rollback removes it.

mod capture;
mod fetch;
mod file;
pub mod writer;

pub use self::capture::*;
pub use self::fetch::*;
pub use self::file::EvidenceFile;
