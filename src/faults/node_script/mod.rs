//! What the faults share that run a script on their node, and learn from it what it saw.

mod fault;
mod report;

pub use self::fault::*;
pub use self::report::{decide_from_report, script_has_acted};

/// The guards, the shared functions, and then these files, as one script.
macro_rules! script {
    ($($file:literal),*) => {
        concat!(include_str!("../guards.sh"), include_str!("../node_script/functions.sh"), $(include_str!($file)),*)
    };
}
pub(super) use script;
