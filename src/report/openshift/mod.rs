//! The outputs that follow OpenShift's own tools.

pub mod ci;
pub mod status;
