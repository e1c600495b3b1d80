//! `kind: restored`: nothing is lost, and after a rollback the drill's namespaces are as they were.

mod check;
mod compare;
mod content;
mod fields;
mod format2;
mod judge;
mod lifecycle;
mod observer;
mod preflight;
mod rbac;
mod record;
mod settings;

pub use self::check::KIND;
pub use self::judge::{DETAILS_FILE, ID};
pub use self::settings::RestoredSettings;
