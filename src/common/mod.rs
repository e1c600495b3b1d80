//! Helpers for every module: the clock, text, random numbers, reading files, and redaction.

pub mod background_writer;
pub mod clock;
pub mod input;
pub mod random;
pub mod redact;
pub mod text;
pub mod time;
