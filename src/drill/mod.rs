//! Every rule of a drill, as pure functions of the journal, a snapshot of the cluster and the time.

pub mod audit;
pub mod chance;
pub mod objects;
pub mod quorum;
pub mod release;
pub mod rounds;
pub mod snapshot;
pub mod state;
pub mod target;
pub mod text;
pub mod time;
pub mod workloads;
