//! Labs for `run`, `shrink` and `upheaval lab`.

mod command;
mod prepare;

pub use self::command::{LabCommand, lab};
pub use self::prepare::PreparedLab;
