//! Helpers for every module: the clock, text, random numbers, reading files, and redaction.

pub mod background_writer;
pub mod cause;
pub mod clock;
pub mod input;
pub mod process_table;
pub mod random;
pub mod redact;
pub mod text;
pub mod time;

pub fn saturating_u32(count: usize) -> u32 {
    u32::try_from(count).unwrap_or(u32::MAX)
}
