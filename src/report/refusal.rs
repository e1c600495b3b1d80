//! A refusal by the preflight, in the form of a run, so that every report can show it.

use jiff::Timestamp;

use crate::common::redact::Redacted;
use crate::drill::Drill;
use crate::journal::{CheckId, CheckResult, Run, RunHeader, Verdict};
use crate::lab::STAND_INS;

pub fn run_for_refusal(drill: &Drill, simulated: Option<String>, why: &str, at: Timestamp) -> Run {
    let id = CheckId::Named("preflight".to_owned());
    let name = "[upheaval] The preflight passes";
    let seed = drill.seed.unwrap_or_default();
    let lab = drill.lab.as_ref().filter(|_| simulated.is_none()).map(|_| Redacted::new(STAND_INS));
    Run {
        header: RunHeader {
            name: drill.name.clone(),
            seed,
            simulated,
            lab,
            ..RunHeader::default()
        },
        started: at,
        last_entry: at,
        ended: Some(at),
        final_check: Some(CheckResult::new(id, name, Verdict::Inconclusive, why)),
        ..Run::default()
    }
}
