//! The outputs that follow OpenShift's own tools.

pub mod disruption;
pub mod intervals;
pub mod job;
pub mod status;
