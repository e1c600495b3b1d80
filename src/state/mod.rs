//! The journal's entries, and the state of a run that follows from them.

mod annotation;
mod check;
mod compaction;
mod entry;
mod event;
mod fault;
mod fold;
mod format;
pub mod format1;
mod gaps;
mod history;
mod inventory;
mod observation;
mod plan;
mod problem;
mod round;
mod run;
mod totals;

pub use self::annotation::*;
pub use self::check::*;
pub use self::compaction::*;
pub use self::entry::*;
pub use self::event::*;
pub use self::fault::*;
pub use self::fold::*;
pub use self::format::*;
pub use self::gaps::*;
pub use self::history::*;
pub use self::inventory::*;
pub use self::observation::*;
pub use self::plan::*;
pub use self::problem::*;
pub use self::round::*;
pub use self::run::*;
pub use self::totals::*;
