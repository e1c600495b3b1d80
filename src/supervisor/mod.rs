//! Owns the tasks and the token tree. It observes, asks `drill` and `faults` what to do, records, and
//! acts. It names no kind of target, fault or check.
//!
//! Start at `run.rs`.

mod admission;
mod clock_watch;
mod context;
pub mod delivery;
mod driver;
mod evidence_writer;
mod expressions;
mod fault_loop;
mod fault_programs;
mod fault_start;
mod fault_stop;
mod held_lease;
mod helper_program;
mod leader;
mod lease_renewal;
mod leftover_processes;
mod node_leases;
mod notifier;
mod observers;
pub mod output;
mod own_status;
mod persistence;
mod probes;
mod program_log;
mod program_loop;
mod render;
mod request_writer;
mod reset;
mod run;
mod session;
mod shutdown;
mod view;
mod watches;

pub use self::admission::owed_heals;
pub use self::context::*;
pub use self::run::*;
pub use self::view::RunView;
