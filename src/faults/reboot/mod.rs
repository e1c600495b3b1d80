//! `kind: reboot`: a clean shutdown or a hard reset of a node, by a pod or by the user's command.

mod fault;
mod proof;

pub use self::fault::*;
