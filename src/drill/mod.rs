//! Every rule of a drill, as pure functions of the journal, a snapshot of the cluster and the time.

pub mod audit;
pub mod chance;
pub mod deadline;
pub mod health;
pub mod objects;
pub mod observe;
pub mod outage;
pub mod preflight;
pub mod quorum;
pub mod reboot;
pub mod release;
pub mod rounds;
pub mod samples;
pub mod snapshot;
pub mod state;
pub mod step;
pub mod target;
pub mod text;
pub mod time;
pub mod topology;
pub mod workloads;
