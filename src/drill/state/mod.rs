//! The journal's entries, and the state that follows from them.

mod check;
mod compact;
mod event;
mod fold;
mod gaps;
mod inventory;
mod mark;
mod round;
mod run;
mod totals;

pub use self::{
    check::*, compact::*, event::*, fold::INVENTORY_IS_LATE, gaps::*, inventory::*, mark::*,
    round::*, run::*, totals::*,
};
