//! `kind: available`: workloads and operators that are not being upgraded stay available.

mod check;
mod judge;
mod observer;

pub use self::check::{Available, KIND};
