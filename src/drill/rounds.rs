//! Which round comes next, when, and with what plan.

use std::time::Duration;

use jiff::Timestamp;
use rand::RngExt;

use super::{Drill, preflight};
use crate::cluster::snapshot::Snapshot;
use crate::common::random::RandomStreams;
use crate::common::time::{after, between, format_time};
use crate::config::{RollbackAt, next_window_opening};
use crate::faults::recent::lingering;
use crate::journal::{
    CheckId, CheckResult, IdleReason, ProgramOutcome, RollbackTrigger, Round, RoundPlan, Run,
    Verdict, hop_index,
};

/// How long the cluster may take to be fit for a later hop, when `repeat` does not say.
const WAIT_FOR_HOP: Duration = Duration::from_secs(30 * 60);

pub fn fit_cluster_timeout(drill: &Drill) -> Duration {
    drill.repeat.as_ref().map_or(WAIT_FOR_HOP, |repeat| repeat.wait_timeout)
}

#[derive(Debug, Clone, PartialEq)]
pub enum NextRound {
    End,
    Wait {
        reason: IdleReason,
        message: String,
        until: Option<Timestamp>,
    },
    /// Run `reset`, or wait for the one that an earlier process started.
    Reset,
    /// If the preflight allows it.
    Start(u64),
}

fn is_reset_due(drill: &Drill, run: &Run) -> bool {
    let Some((settings, last)) = drill.reset.as_ref().zip(run.rounds.last()) else { return false };
    match &last.reset {
        Some(reset) => reset.end.is_none(),
        // Someone who has stopped the drill, or has taken the target over, may want the cluster as it is.
        None if run.aborted || last.failed(&CheckId::TargetKept) => false,
        None => {
            let is_last =
                drill.schedule.as_ref().is_some_and(|schedule| schedule.hop == last.plan.hop);
            last.verdict() == Verdict::Fail || settings.after_any_verdict && is_last
        }
    }
}

/// How the `reset` after the latest round failed. One that nobody saw end is judged by the next preflight.
pub fn reset_failure(run: &Run) -> Option<&str> {
    let end = &run.latest_reset()?.end.as_ref()?.value;
    matches!(end.outcome, ProgramOutcome::Failed | ProgramOutcome::Stopped).then_some(&end.detail)
}

pub fn failed_reset_result(message: String) -> CheckResult {
    let id = CheckId::Named("reset".to_owned());
    CheckResult::new(id, "[upheaval] The cluster is reset", Verdict::Fail, message)
}

fn next_round_number(drill: &Drill, run: &Run) -> u64 {
    // A simulated world's chances depend on all that came before, so a seed repeats a round only from the start.
    let repeats_a_simulation = run.header.simulated.is_some() && drill.seed.is_some();
    match run.rounds.last() {
        None => run.header.only_round.filter(|_| !repeats_a_simulation).unwrap_or(1),
        // A rebuilt cluster is at its first release again.
        Some(last) if last.reset.is_some() => {
            let rest_of_pass = drill.hops().saturating_sub(last.plan.hop).max(1);
            last.plan.number.saturating_add(rest_of_pass as u64)
        }
        Some(last) => last.plan.number.saturating_add(1),
    }
}

/// What follows when no round is under way. Windows go by the `wall` clock.
pub fn next_round(drill: &Drill, run: &Run, now: Timestamp, wall: Timestamp) -> NextRound {
    let last = run.rounds.last();
    let hops = drill.hops();
    let paused = || NextRound::Wait {
        reason: IdleReason::Paused,
        message: "`upheaval unpause`".to_owned(),
        until: None,
    };
    if is_reset_due(drill, run) {
        return if run.paused && run.latest_reset().is_none() {
            paused()
        } else {
            NextRound::Reset
        };
    }
    let number = next_round_number(drill, run);
    let planned =
        drill.schedule.as_ref().map(|schedule| schedule.hop as u64 + 1).or(drill.planned_rounds());
    let rolled_back =
        |round: &Round| round.last_request().is_some_and(|request| request.rollback.is_some());
    let stops = last.is_some_and(|round| match &drill.repeat {
        _ if reset_failure(run).is_some() => true,
        Some(repeat) if round.reset.is_some() => repeat.stop_on_failure,
        _ if round.unrecovered_fault().is_some() || round.failed(&CheckId::TargetKept) => true,
        // The next hop would start from the wrong release.
        _ if hop_index(number, hops) > 0 && rolled_back(round) => true,
        Some(repeat) => repeat.stop_on_failure && round.verdict() == Verdict::Fail,
        None => !round.has_converged(),
    });
    let stops = stops || run.went_backwards.is_some();
    if run.aborted || stops || run.header.only_round.or(planned).is_some_and(|last| number > last) {
        return NextRound::End;
    }
    if run.paused {
        return paused();
    }
    let Some(repeat) = &drill.repeat else { return NextRound::Start(number) };
    let rested =
        last.and_then(|round| round.ended).map(|ended| run.deadline_after(ended, repeat.pause));
    if let Some(until) = rested.filter(|until| now < *until && hop_index(number, hops) == 0) {
        let message = format!("the pause to end at {}", format_time(until));
        return NextRound::Wait { reason: IdleReason::RepeatDelay, message, until: Some(until) };
    }
    match next_window_opening(&repeat.windows, wall) {
        Some(opening) => {
            let message = format!("a window to open at {}", format_time(opening));
            let until = after(now, between(wall, opening));
            NextRound::Wait { reason: IdleReason::Window, message, until: Some(until) }
        }
        None => NextRound::Start(number),
    }
}

/// The percentages at which a different number of `size` things has been updated.
pub fn rollback_sweep_percents(size: u32) -> Vec<u8> {
    let needed = |percent: u8| (u64::from(percent) * u64::from(size)).div_ceil(100);
    (1..=100).filter(|percent| *percent == 100 || needed(*percent) != needed(percent + 1)).collect()
}

pub fn plan_round(drill: &Drill, snapshot: &Snapshot, run: &Run, number: u64) -> RoundPlan {
    let hop = hop_index(number, drill.hops());
    let leads_up_to_a_replay = drill.schedule.as_ref().is_some_and(|schedule| hop < schedule.hop);
    let at = drill.rollback_at().filter(|_| !leads_up_to_a_replay);
    let of_target =
        drill.target.as_ref().map(|target| target.plan_round(snapshot, hop)).unwrap_or_default();
    let mut random = RandomStreams { seed: run.header.seed, round: number }.stream("rollback", 0);
    let rollback_at = at.and_then(|at| match at {
        RollbackAt::Percent(percent) => Some(RollbackTrigger::Percent(*percent)),
        RollbackAt::Component(name) => Some(RollbackTrigger::Component(name.clone())),
        RollbackAt::Random => Some(RollbackTrigger::Percent(random.random_range(1..=100))),
        RollbackAt::Sweep => {
            let points = rollback_sweep_percents(of_target.size);
            points.get(hop_index(number, points.len())).copied().map(RollbackTrigger::Percent)
        }
    });
    let retries = rollback_at.is_some() && drill.retries_upgrade();
    RoundPlan {
        number,
        holds: rollback_at == Some(RollbackTrigger::Percent(100)) && drill.hold().is_some(),
        retries,
        redo: retries || rollback_at.is_some() && hop + 1 < drill.hops(),
        faults_alone: drill.target.is_none(),
        rollback_at,
        hop,
        schedule: drill.schedule.as_ref().map(|schedule| {
            if leads_up_to_a_replay { Vec::new() } else { schedule.faults.clone() }
        }),
        sweep: at == Some(&RollbackAt::Sweep),
        inventory: Some(preflight::take_round_inventory(drill, snapshot, run.rounds.last())),
        lingering_faults: lingering(&drill.faults, run, snapshot.now),
        ..of_target
    }
}
