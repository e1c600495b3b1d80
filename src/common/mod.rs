//! What every room may use: the clock, text, chance, reading files, and redaction.

pub mod background_writer;
pub mod clock;
pub mod input;
pub mod random;
pub mod redact;
pub mod text;
pub mod time;
