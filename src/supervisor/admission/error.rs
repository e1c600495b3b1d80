//! Why a step of admission did not go through.

use crate::cluster::ApiError;
use crate::supervisor::StartRefusal;

#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub enum AdmissionError {
    /// The step may be tried again.
    Api(#[from] ApiError),
    Refused(#[from] StartRefusal),
}
