//! Arguments, signals, the terminal, and the wiring of everything else.

mod args;
mod audit;
mod cleanup;
mod cluster_args;
mod command;
mod control;
mod drill_args;
pub mod dump;
mod init;
mod lab;
mod launch;
mod main;
mod openshift_tests;
mod rehearse;
mod report;
mod run;
mod run_folders;
mod saved_objects;
pub mod shrink;
mod signals;
mod simulated_host;
pub mod simulated_prometheus;
pub mod simulation;
mod stand_ins;
mod status;
mod terminal;
mod verbosity;

pub use self::main::main;
