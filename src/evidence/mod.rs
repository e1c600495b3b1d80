//! What an engineer would fetch when a round fails, kept before the rollback removes it.

mod capture;
mod fetch;
mod redacted;

pub use self::capture::*;
pub use self::fetch::*;
