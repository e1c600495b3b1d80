//! The journal: one JSON entry a line. It is also kept in memory, so a drill outlives its disk.

mod background;
mod file;
mod folder;
mod in_memory;

pub use self::background::*;
pub use self::file::*;
pub use self::folder::*;
pub use self::in_memory::*;
