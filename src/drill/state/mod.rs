//! The journal's entries, and the state that follows from them.

mod check;
mod compact;
mod event;
mod round;
mod run;
mod totals;

pub use self::{check::*, compact::*, event::*, round::*, run::*, totals::*};
