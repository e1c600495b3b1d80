//! `command`: the user's programs cause a fault, prove it and heal it. Nothing else would end it, so a
//! process that finds one in flight heals it at once.

use std::time::Duration;

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::node_pod::FaultStartOrder;
use super::{
    Fault, FaultDecision, FaultInFlight, FaultKind, FaultMechanism, FaultPrograms, ProgramAnswer,
    VictimSelector, VictimValueType, node_command, read_fault, recovery,
};
use crate::cluster::effect::FaultProgramRole::{Heal, Inject, Proof};
use crate::cluster::effect::{Effect, FaultProgramRole};
use crate::common::time::{after, format_duration};
use crate::config::{
    As, CommandValueType, DurationRange, Field, KeyError, RangeText, program_name, schema_of,
    seconds_between,
};
use crate::health::guard::Footprint;
use crate::journal::{FaultEvent, FaultHealing, FaultOutcome, ProgramOutcome};

pub static KIND: FaultKind = FaultKind {
    name: "command",
    ongoing: "injecting a fault on",
    read: read_fault::<CommandFault>,
    schema: schema_of::<CommandFault>,
    proof: "its `proof`",
    modes: &[],
};

const PROOF_EVERY: Duration = Duration::from_secs(1);
/// A long fault is looked at this many times, if that is less often.
const PROOFS_WHILE_IT_HOLDS: u32 = 60;
/// How long the last `proof` may put `heal` off.
const LAST_PROOF: Duration = Duration::from_secs(2);
/// How long a `heal` that failed, and one that succeeded, is given to show before it is run again.
const HEAL_AGAIN_AFTER: [Duration; 2] = [Duration::from_secs(5), Duration::from_secs(30)];

/// A fault of your own, by three programs. In each, {node} is filled in.
#[derive(Debug, Deserialize, Serialize, JsonSchema)]
pub struct CommandFault {
    /// The program that causes the fault, and its arguments.
    #[serde(with = "As::<CommandValueType>")]
    inject: Vec<String>,
    /// A program that exits with 0 just while the fault is in effect.
    #[serde(with = "As::<CommandValueType>")]
    proof: Vec<String>,
    /// The program that ends the fault. It must be safe to repeat, and exit with 0 then too.
    #[serde(with = "As::<CommandValueType>")]
    heal: Vec<String>,
    /// From the proof until `heal`.
    #[serde(default = "seconds_between::<30, 30>", with = "As::<RangeText>")]
    duration: DurationRange,
    /// Which node is hit.
    #[serde(default, with = "As::<VictimValueType>")]
    target: VictimSelector,
}

impl CommandFault {
    fn programs(&self) -> FaultPrograms<'_> {
        FaultPrograms { inject: &self.inject, proof: &self.proof, heal: &self.heal }
    }
}

impl Fault for CommandFault {
    fn validate(&self, section: &Field) -> Result<(), KeyError> {
        let mut programs = self.programs().commands_by_key().into_iter();
        programs.try_for_each(|(key, words)| {
            node_command::check_placeholders(words, &section.key(key), &["node"])
        })
    }

    fn victim_selector(&self) -> VictimSelector {
        self.target.clone()
    }

    fn mechanism(&self) -> FaultMechanism<'_> {
        FaultMechanism::Programs(self.programs())
    }

    fn describe(&self) -> String {
        let [inject, heal] = [&self.inject, &self.heal].map(|words| program_name(words));
        format!("by {inject} for {}, then healed by {heal}, as it cannot expire", self.duration)
    }

    fn duration(&self) -> Option<DurationRange> {
        Some(self.duration)
    }

    fn footprint(&self, _: &str) -> Footprint {
        Footprint::WHOLE_NODE
    }

    fn start_effect(&self, order: FaultStartOrder) -> Effect {
        let arguments = self.programs().arguments(Inject, &order.intent.node);
        Effect::RunProgram { role: Inject, arguments }
    }

    fn decide_next_step(&self, in_flight: FaultInFlight) -> FaultDecision {
        match (&in_flight.record.healed, &in_flight.programs.heal) {
            (Some(healed), _) => recovery::judge_recovery(in_flight, healed, None),
            (None, Some(heal)) => decide_after_heal(in_flight, heal),
            (None, None) => decide_before_heal(in_flight),
        }
    }
}

fn start_deadline(in_flight: FaultInFlight) -> Timestamp {
    in_flight.run.deadline_after(in_flight.record.requested, in_flight.schedule.start_timeout)
}

/// When the fault has held for its duration, if it was proven.
fn heal_due_at(FaultInFlight { record, run, .. }: FaultInFlight) -> Option<Timestamp> {
    Some(run.deadline_after(record.acted?, record.intent.duration()))
}

fn wait_or_run(time: Timestamp, now: Timestamp, program: FaultProgramRole) -> FaultDecision {
    if now < time { FaultDecision::Wait(time) } else { FaultDecision::Run(program) }
}

fn decide_before_heal(in_flight: FaultInFlight) -> FaultDecision {
    let FaultInFlight { record, run, programs, now, .. } = in_flight;
    match (heal_due_at(in_flight), &programs.proof) {
        (None, Some(proof)) if proof.end.outcome == ProgramOutcome::Succeeded => {
            FaultDecision::Record(FaultEvent::Acted { time: proof.ended })
        }
        _ if record.withdrawn.is_some() || run.resumed > record.requested => {
            FaultDecision::Run(Heal)
        }
        (Some(end), _) => poll_proof_until_heal(in_flight, end),
        (None, Some(proof)) if proof.began >= start_deadline(in_flight) => FaultDecision::Run(Heal),
        (None, Some(proof)) => wait_or_run(after(proof.ended, PROOF_EVERY), now, Proof),
        (None, None) => FaultDecision::Run(Proof),
    }
}

/// A fault can end by itself, so `proof` is asked until the planned `end`.
fn poll_proof_until_heal(in_flight: FaultInFlight, end: Timestamp) -> FaultDecision {
    let FaultInFlight { record, programs, now, .. } = in_flight;
    let give_up = after(end, LAST_PROOF);
    let is_over = |proof: &&ProgramAnswer| proof.began >= end || programs.ended_by_itself.is_some();
    let Some(proof) = programs.proof.as_ref().filter(|proof| now < give_up && !is_over(proof))
    else {
        return FaultDecision::Run(Heal);
    };
    let pause = PROOF_EVERY.max(record.intent.duration() / PROOFS_WHILE_IT_HOLDS);
    let next = after(proof.ended, pause).min(end);
    if now < next { FaultDecision::Wait(next) } else { FaultDecision::Watch(give_up) }
}

fn decide_after_heal(in_flight: FaultInFlight, heal: &ProgramAnswer) -> FaultDecision {
    let FaultInFlight { record, schedule, run, programs, now, .. } = in_flight;
    let Some(proof) = &programs.proof else { return FaultDecision::Run(Proof) };
    let proven = record.acted.is_some();
    let heal_worked = heal.end.outcome == ProgramOutcome::Succeeded;
    // Both fail alike when what they talk to is away, so a false `proof` alone is not enough.
    if heal_worked && proof.end.outcome == ProgramOutcome::Failed {
        // What `inject` asked for may still be on its way.
        if !proven && heal.began < start_deadline(in_flight) {
            return wait_or_run(start_deadline(in_flight), now, Heal);
        }
        let detail = match (&record.withdrawn, &record.command_status) {
            _ if programs.ended_by_itself.is_some() => {
                "the fault ended by itself: `proof` was false again before `heal` had run"
                    .to_owned()
            }
            _ if proven => "`proof` was false before, true during and false after".to_owned(),
            (Some(why), _) => format!("it was called off: {why}"),
            (None, Some(status)) => format!("`proof` never became true, and `inject` {status}"),
            (None, None) => "the process died before `proof` was seen to be true".to_owned(),
        };
        let time = programs.ended_by_itself.unwrap_or(proof.ended);
        let last_seen = programs.last_seen.or(record.acted);
        let healing = FaultHealing { time, proven, detail, last_seen };
        return FaultDecision::Record(FaultEvent::Healed(healing));
    }
    let owed_since = heal_due_at(in_flight).unwrap_or(start_deadline(in_flight)).max(run.resumed);
    if proof.began >= run.deadline_after(owed_since, schedule.recovery_timeout) {
        let timeout = format_duration(schedule.recovery_timeout);
        let answers = format!("`heal` {}, and `proof` {}", heal.end.detail, proof.end.detail);
        let detail = format!("after {timeout} it is not healed, so END IT YOURSELF: {answers}");
        return FaultDecision::ended(FaultOutcome::NotRecovered, detail);
    }
    let again = after(heal.ended, HEAL_AGAIN_AFTER[usize::from(heal_worked)]);
    if now >= again {
        return FaultDecision::Run(Heal);
    }
    wait_or_run(after(proof.ended, PROOF_EVERY), now, Proof)
}
