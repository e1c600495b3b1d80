//! An error, as the Status object that an API server sends.

use serde_json::{Value, json};

use crate::sim::kinds::Kind;

pub fn reject<T>(code: u16, message: impl Into<String>) -> Result<T, StatusError> {
    Err(StatusError::new(code, message))
}

#[derive(Debug)]
pub struct StatusError {
    pub code: u16,
    pub reason: &'static str,
    pub message: String,
}

impl StatusError {
    pub fn new(code: u16, message: impl Into<String>) -> Self {
        let reason = match code {
            400 => "BadRequest",
            401 => "Unauthorized",
            403 => "Forbidden",
            404 => "NotFound",
            405 => "MethodNotAllowed",
            409 => "Conflict",
            410 => "Expired",
            415 => "UnsupportedMediaType",
            422 => "Invalid",
            429 => "TooManyRequests",
            503 => "ServiceUnavailable",
            504 => "Timeout",
            _ => "InternalError",
        };
        Self { code, reason, message: message.into() }
    }

    pub fn no_such_path() -> Self {
        Self::new(404, "the server could not find the requested resource")
    }

    pub fn not_found(kind: Kind, name: &str) -> Self {
        Self::new(404, format!("{} {name:?} not found", kind.plural()))
    }

    pub fn conflict(kind: Kind, name: &str) -> Self {
        let resource = kind.plural();
        let cause = "the object has been modified";
        Self::new(409, format!("Operation cannot be fulfilled on {resource} {name:?}: {cause}"))
    }

    pub fn status(&self) -> Value {
        json!({
            "apiVersion": "v1", "kind": "Status", "metadata": {}, "status": "Failure",
            "code": self.code, "reason": self.reason, "message": self.message,
        })
    }
}
