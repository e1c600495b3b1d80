//! The user's own programs. A fault's program ends with us. An upgrade's program may outlive us.

mod host;
mod local_host;
mod output;
mod process_table;
mod short_run;
pub mod wrapper;

pub use self::host::*;
pub use self::local_host::LocalHost;
pub use self::output::*;
pub use self::short_run::*;
