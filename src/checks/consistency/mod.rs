//! `kind: consistency`: the API keeps what it acknowledged, and shows it to readers and watchers.

mod check;
mod history;

pub use self::check::*;
pub use self::history::*;
