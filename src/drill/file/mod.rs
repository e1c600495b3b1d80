//! Reads a drill file and the flags into a `Drill`.

mod checks;
mod faults;
mod flags;
mod kind_list;
mod known_keys;
mod load;
mod schedule_file;
mod schema;
mod stored_settings;
pub mod suggested;

pub use self::flags::*;
pub use self::load::*;
pub use self::schedule_file::load_schedule;
pub use self::schema::*;
pub use self::stored_settings::{is_compared, redact_settings};
