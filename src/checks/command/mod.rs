//! `kind: command`: the user's own program, which passes by exiting with 0.

mod check;
mod judge;
mod observer;
mod output_difference;

pub use self::check::KIND;
