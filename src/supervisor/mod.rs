//! Owns the tasks and the token tree. It observes, asks `drill` and `faults` what to do, records, and
//! acts. It names no kind of fault or check.
//!
//! Start at `run.rs`.

mod admission;
mod api_loss;
mod batching;
mod check_host;
mod checks;
pub mod cleanup;
mod clock_watch;
mod context;
pub mod delivery;
mod driver;
mod evidence;
mod expressions;
mod fault_loop;
mod fault_pod;
mod fault_programs;
mod fault_start;
mod fault_stop;
mod field_ownership;
mod held_lease;
mod helper_program;
mod hold;
mod leader;
mod lease_renewal;
mod node_leases;
mod notifier;
mod object_checks;
pub mod output;
pub mod outside_world;
mod own_status;
mod persistence;
mod probes;
pub mod program;
mod program_log;
mod program_loop;
mod render;
mod request_writer;
mod reset;
mod run;
pub mod serve;
mod session;
mod shutdown;
mod token_file;
mod view;
mod watches;
pub mod write;

pub use self::admission::describe_owed_heals;
pub use self::context::*;
pub use self::run::*;
pub use self::view::RunView;
