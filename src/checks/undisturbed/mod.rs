//! `kind: undisturbed`: no workload is restarted for nothing, or scaled below what it should have.

mod capacity;
mod check;
mod history;
mod objects;
mod observer;
mod restarts;

pub use self::check::KIND;
