//! Internals of the `upheaval` binary, exposed for its tests. Nothing here is a stable API.
#![doc(hidden)]

pub mod background_writer;
pub mod checks;
pub mod cli;
pub mod clock;
pub mod cluster;
pub mod config;
pub mod deadline;
pub mod drill;
pub mod drill_file;
pub mod dump;
pub mod effect;
pub mod evidence;
pub mod faults;
pub mod guard;
pub mod health;
pub mod hold;
pub mod input;
pub mod journal;
pub mod objects;
pub mod platforms;
pub mod program;
pub mod random;
pub mod redact;
pub mod report;
pub mod serve;
pub mod shrink;
pub mod sim;
pub mod snapshot;
pub mod state;
pub mod supervisor;
pub mod targets;
pub mod text;
pub mod time;
