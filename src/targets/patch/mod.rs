//! `upgrade.patch`: a merge patch on one object of any kind.

mod object;
mod paths;
mod settings;
mod target;

pub use self::settings::ObjectPatch;
pub use self::target::*;
