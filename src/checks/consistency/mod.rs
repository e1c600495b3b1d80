//! `kind: consistency`: the API keeps what it acknowledged, and shows it to readers and watchers.

mod check;
mod history;
mod judge;
mod observer;

pub use self::check::KIND;
pub use self::history::*;
