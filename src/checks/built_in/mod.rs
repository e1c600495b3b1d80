//! The checks that every drill has, and that observe nothing. Each is a pure function of the journal.

pub(super) mod budgets;
mod faults;
pub mod not_aborted;
mod recreate;
pub mod rollback_point;
mod rollback_unaided;
mod schedule;
mod timely;

use jiff::Timestamp;

use crate::config::DrillSettings;
use crate::faults::ConfiguredFault;
use crate::journal::{CheckResult, Round, Run};
use crate::targets::CheckTestNames;

#[derive(Clone, Copy)]
pub struct JudgeInputs<'a> {
    pub settings: &'a DrillSettings,
    pub names: &'a CheckTestNames,
    pub faults: &'a [ConfiguredFault],
    pub run: &'a Run,
    pub round: &'a Round,
    pub now: Timestamp,
}

/// Reports show the results in this order. No result means that a check does not apply to the round.
pub static JUDGES: &[fn(JudgeInputs) -> Vec<CheckResult>] = &[
    not_aborted::judge,
    rollback_point::judge,
    rollback_unaided::judge,
    schedule::judge,
    faults::judge,
    timely::judge,
    budgets::judge,
    recreate::judge,
];

/// The IDs that these checks and the steps of a drill use, and that a listed check therefore may not.
#[rustfmt::skip]
pub const RESERVED_IDS: &[&str] = &[
    "accepted", "access", "audit", "completed", "fit-for-round", "not-aborted", "not-cut-short",
    "objects-are-rewritten", "pods-are-replaced", "pools",
    "preflight", "release-left-clean", "reset", "rollback-point", "rollback-unaided", "schedule-followed",
    "settled", "state-kept", "target-kept", "timely", "undone",
];
