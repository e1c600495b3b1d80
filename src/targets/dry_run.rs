//! A request that a round will make, as the preflight tries it with `dryRun=All`.

use serde_json::Value;

use crate::cluster::effect::Write;
use crate::cluster::objects::ObjectReference;
use crate::journal::Direction;

pub type StoredObjectCheck = Box<dyn Fn(&Value) -> Option<String> + Send + Sync>;

pub struct DryRun {
    pub direction: Direction,
    pub request: DryRunRequest,
    /// Says what is wrong with the object as the server would store it.
    pub check_stored: Option<StoredObjectCheck>,
}

pub enum DryRunRequest {
    /// One of our own writes. Any refusal of it counts.
    Write(Write),
    /// What a program will send. An earlier step of that program may cure a refusal, so only one whose
    /// message has any of `final_if` and none of `unless` counts.
    Foreign {
        object: ObjectReference,
        method: DryRunMethod,
        body: Value,
        final_if: Vec<&'static str>,
        unless: Vec<&'static str>,
    },
}

#[derive(Clone, Copy)]
pub enum DryRunMethod {
    Create,
    Merge,
    /// Server-side apply.
    Apply {
        manager: &'static str,
        force: bool,
    },
}

impl DryRun {
    pub fn of_write(direction: Direction, write: Write) -> Self {
        Self { direction, request: DryRunRequest::Write(write), check_stored: None }
    }
}
