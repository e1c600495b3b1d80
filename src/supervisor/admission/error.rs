//! Why a step of admission did not go through.

use crate::cluster::ApiError;
use crate::supervisor::StartRefusal;

pub enum AdmissionError {
    /// The step may be tried again.
    Api(ApiError),
    Refused(StartRefusal),
}

impl From<ApiError> for AdmissionError {
    fn from(error: ApiError) -> Self {
        Self::Api(error)
    }
}

impl From<StartRefusal> for AdmissionError {
    fn from(refusal: StartRefusal) -> Self {
        Self::Refused(refusal)
    }
}
