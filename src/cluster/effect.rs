//! What targets, faults and platforms ask the supervisor to do. They do nothing themselves.

use serde_json::Value;

use super::snapshot::Source;

#[derive(Debug, Clone, PartialEq)]
pub enum Effect {
    /// Sends a write to the API.
    Write(Box<Write>),
    /// Runs a program that the user supplied. Its process is recorded first, so that a successor can stop it.
    RunProgram { role: FaultProgramRole, arguments: Vec<String> },
}

/// What a program that the user supplied for a fault is for.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum FaultProgramRole {
    Reboot {
        is_graceful: bool,
    },
    Inject,
    Proof,
    Heal,
    /// It prints the node of etcd's leader.
    EtcdLeader,
}

/// A write to the API. `source` is the watched collection in which the result will appear.
#[derive(Debug, Clone, PartialEq)]
pub enum Write {
    /// Fails with a conflict if the object exists.
    Create { source: Source, name: String, body: Value },
    /// A strategic merge patch for a built-in kind, and a merge patch for any other.
    Patch { source: Source, name: String, body: Value },
    /// A merge patch, whatever the kind.
    Merge { source: Source, name: String, body: Value },
    /// Replaces the `status` subresource.
    ReplaceStatus { source: Source, name: String, body: Value },
    /// Deletes the object with this UID, and never a later one of the same name.
    Delete { source: Source, name: String, uid: String },
}

impl Write {
    pub fn object(&self) -> (&Source, &str) {
        let (Self::Create { source, name, .. }
        | Self::Patch { source, name, .. }
        | Self::Merge { source, name, .. }
        | Self::ReplaceStatus { source, name, .. }
        | Self::Delete { source, name, .. }) = self;
        (source, name)
    }
}
