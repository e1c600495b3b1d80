//! The rules of a drill, as pure functions of the journal, a snapshot of the cluster and the time.

pub mod api_loss;
mod definition;
pub mod file;
pub mod observe;
pub mod permissions;
pub mod preflight;
pub mod programs;
pub mod rounds;
pub mod schedule;
pub mod sources;
pub mod stall;
pub mod step;

pub use self::definition::Drill;
pub use self::schedule::Schedule;
