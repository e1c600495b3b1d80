//! The user's own programs. Each gets the drill's kubeconfig and folder, and leaves no child behind.

mod host;
mod local_host;
mod output;
mod startable;
pub mod wrapper;

pub use self::host::*;
pub use self::local_host::{LocalHost, ProgramVariables};
pub use self::output::*;
