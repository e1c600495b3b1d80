//! Observes for the checks that a drill file lists: in the preflight, and before, during and after
//! each round. The judging is in `checks`.

mod dispatch;
mod objects;
mod program;
mod query;
mod registers;
mod watched;

pub use self::dispatch::*;
