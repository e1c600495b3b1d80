//! A refusal by the preflight, in the form of a run, so that every report can show it.

use jiff::Timestamp;
use serde::Deserialize;
use serde::de::IgnoredAny;

use crate::common::redact::Redacted;
use crate::drill::Drill;
use crate::journal::{CheckId, CheckResult, Run, RunHeader, Verdict};
use crate::lab::STAND_INS;

fn refused_run(header: RunHeader, why: &str, at: Timestamp) -> Run {
    let id = CheckId::Named("preflight".to_owned());
    let name = "[upheaval] The preflight passes";
    Run {
        header,
        started: at,
        last_entry: at,
        ended: Some(at),
        final_check: Some(CheckResult::new(id, name, Verdict::Inconclusive, why)),
        ..Run::default()
    }
}

pub fn run_for_refusal(drill: &Drill, simulated: Option<String>, why: &str, at: Timestamp) -> Run {
    let seed = drill.seed.unwrap_or_default();
    let lab = drill.lab.as_ref().filter(|_| simulated.is_none()).map(|_| Redacted::new(STAND_INS));
    let header = RunHeader { name: drill.name.clone(), seed, simulated, lab, ..<_>::default() };
    refused_run(header, why, at)
}

#[derive(Deserialize)]
struct RefusalJson {
    name: String,
    seed: u64,
    simulated: bool,
    lab: Option<String>,
    verdict: Verdict,
    reason: String,
    started: Timestamp,
    rounds: Vec<IgnoredAny>,
}

/// A refusal leaves no journal, only its report.json. `None` if that is the report of anything else.
pub fn read_refusal(report: impl std::io::Read) -> Option<Run> {
    let RefusalJson { name, seed, simulated, lab, verdict, reason, started, rounds } =
        serde_json::from_reader(report).ok()?;
    let simulated = simulated.then(|| "not recorded".to_owned());
    let lab = lab.as_deref().map(Redacted::new);
    let header = RunHeader { name, seed, simulated, lab, ..<_>::default() };
    (verdict == Verdict::Inconclusive && rounds.is_empty())
        .then(|| refused_run(header, &reason, started))
}
