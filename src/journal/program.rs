//! What the journal records of the program that carries out a leg.

use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{Timestamped, is_default};
use crate::common::time::format_duration;

/// Enough for a later process to find a program's process group, and to mistake no other for it.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ProcessIdentity {
    pub host: String,
    /// The boot and the PID namespace in which `group` has its meaning.
    pub pid_scope: String,
    /// Also the ID of its session.
    pub group: i32,
    /// Of the group's leader, in clock ticks since the boot.
    pub start_time: u64,
}

impl ProcessIdentity {
    pub fn end_as_lost(&self) -> ProgramEnd {
        let Self { host, group, .. } = self;
        ProgramOutcome::Lost
            .with_detail(format!("was left on {host} as process group {group}, and may still run"))
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum ProgramOutcome {
    Succeeded,
    /// By itself.
    Failed,
    /// By us, or by someone else's signal.
    Stopped,
    /// Nobody saw how it ended, or whether it has.
    Lost,
}

impl ProgramOutcome {
    pub fn with_detail(self, detail: impl Into<String>) -> ProgramEnd {
        ProgramEnd {
            outcome: self,
            detail: detail.into(),
            never_started: false,
            was_killed: false,
            exit_code: None,
        }
    }
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ProgramEnd {
    pub outcome: ProgramOutcome,
    /// Follows the program's name in a sentence.
    pub detail: String,
    /// The one case in which it has surely done nothing.
    #[serde(default, skip_serializing_if = "is_default")]
    pub never_started: bool,
    /// By something other than us, such as the OOM killer.
    #[serde(default, skip_serializing_if = "is_default")]
    pub was_killed: bool,
    #[serde(default, skip_serializing_if = "is_default")]
    pub exit_code: Option<i32>,
}

impl ProgramEnd {
    pub fn not_started(outcome: ProgramOutcome, why: &str) -> Self {
        Self { never_started: true, ..outcome.with_detail(format!("could not be started: {why}")) }
    }

    pub fn timed_out(limit: Duration) -> Self {
        ProgramOutcome::Stopped
            .with_detail(format!("did not end within {}", format_duration(limit)))
    }
}

/// The latest start of a leg's program. An upgrade has only one.
#[derive(Debug, Clone)]
pub struct ProgramRun {
    /// From 1.
    pub attempt: u32,
    pub started: Timestamp,
    pub process: ProcessIdentity,
    pub end: Option<Timestamped<ProgramEnd>>,
}

impl ProgramRun {
    pub(super) fn new(attempt: u32, started: Timestamp, process: &ProcessIdentity) -> Self {
        Self { attempt, started, process: process.clone(), end: None }
    }

    pub fn outcome(&self) -> Option<ProgramOutcome> {
        self.end.as_ref().map(|end| end.value.outcome)
    }
}
