//! What the API answers to a call that succeeds.

use bytes::Bytes;
use serde_json::Value;

use super::status_error::StatusError;
use super::watch::Watch;

pub type CallResult = Result<Reply, StatusError>;

pub enum Reply {
    Json(u16, Bytes),
    Watch(Box<Watch>),
}

impl Reply {
    pub fn json(code: u16, body: &Value) -> Self {
        Self::Json(code, body.to_string().into())
    }
}
