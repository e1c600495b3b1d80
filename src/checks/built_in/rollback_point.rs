//! Whether the rollback went out at the point that the round planned, and turned the upgrade back there.
//!
//! This is judged while the rollback runs, since a checkpoint keeps results and not the course of progress.

use std::time::Duration;

use jiff::Timestamp;

use super::JudgeInputs;
use crate::common::time::{after, between, format_duration};
use crate::config::{API_PROBE_NEW, API_PROBE_REUSED};
use crate::health::workloads::WORKLOAD;
use crate::journal::{
    CheckId, CheckResult, Direction, LegNumber, Progress, RequestLeg, RollbackCause,
    RollbackDetails, RollbackTrigger, Round, Verdict, is_named,
};
use crate::targets::patch::patched_object;
use crate::targets::{RequestStatus, TargetStatus, track};

/// How far past its first step a rollback may go out, in percentage points.
const MAX_POINTS_LATE: f64 = 25.0;
/// What is updated this soon after a step belongs to that step.
const SAME_STEP: Duration = Duration::from_millis(250);
/// An undo that starts within this time of its request has gone out with it.
const PROMPT_START: Duration = Duration::from_secs(2);
/// For this long after a gap or an outage, what a watch brings may have happened during it.
const WATCH_CATCH_UP: Duration = Duration::from_secs(15);
/// An upgrade can end and be turned back within a gap of this length.
const LONG_GAP: Duration = Duration::from_secs(60);

fn point_result(verdict: Verdict, message: String) -> CheckResult {
    let name = "[upheaval] Rollback is requested at the chosen point";
    CheckResult::new(CheckId::RollbackPoint, name, verdict, message)
}

fn describe_point(trigger: &RollbackTrigger) -> String {
    match trigger {
        RollbackTrigger::Percent(percent) => format!("at {percent}%"),
        RollbackTrigger::Component(name) => format!("once {name} was updated"),
    }
}

fn missed_result(trigger: &RollbackTrigger, why: &str) -> CheckResult {
    let message = format!("the rollback was due {}, but {why}", describe_point(trigger));
    point_result(Verdict::Inconclusive, message)
}

fn percentage_points(count: u32, total: u32) -> f64 {
    f64::from(count) * 100.0 / f64::from(total.max(1))
}

/// A rollback that was requested because its point had been reached.
#[derive(Clone, Copy)]
struct PlannedRollback<'a> {
    round: &'a Round,
    trigger: &'a RollbackTrigger,
    requested: Timestamp,
    details: &'a RollbackDetails,
}

impl<'a> PlannedRollback<'a> {
    fn in_round(round: &'a Round) -> Option<Self> {
        let (leg, details) = round.rollback()?;
        Self::new(round, details, leg.request.requested_at)
    }

    fn new(round: &'a Round, details: &'a RollbackDetails, requested: Timestamp) -> Option<Self> {
        let trigger = round.plan.rollback_at.as_ref()?;
        let is_planned = details.cause == RollbackCause::Planned;
        is_planned.then_some(Self { round, trigger, requested, details })
    }

    fn leg(self) -> Option<&'a RequestLeg> {
        self.round.rollback().map(|(leg, _)| leg)
    }

    fn due_since(self) -> Option<Timestamp> {
        Some(self.round.request_legs().next()?.rollback_due.as_ref()?.at)
    }

    /// Only the process that sends the request knows at which step a component was done. So the request
    /// says if it is late, except that a patch's has no room for that.
    fn request_says_if_late(self) -> bool {
        matches!(self.trigger, RollbackTrigger::Component(_))
            && patched_object(&self.round.plan).is_none()
    }

    fn is_mid_upgrade(self) -> bool {
        *self.trigger != RollbackTrigger::Percent(100)
    }

    fn on_time_result(self) -> CheckResult {
        let mut message = format!("due {}, and requested", describe_point(self.trigger));
        if let Some(Progress { updated, total, .. }) = self.details.progress {
            message += &format!(" with {updated} of {total} updated");
        }
        point_result(Verdict::Pass, message)
    }

    /// When the upgrade was first seen at or past its point.
    fn point_first_seen_at(self) -> Timestamp {
        let crossed = match self.trigger {
            RollbackTrigger::Percent(percent) => {
                let is_past = |progress: Progress| progress.whole_percent() >= u64::from(*percent);
                self.round.progress.iter().find(|step| is_past(step.value)).map(|step| step.at)
            }
            RollbackTrigger::Component(wanted) => {
                let named = self.round.components.iter().filter(|(name, _)| is_named(name, wanted));
                let mut states = named.flat_map(|(_, history)| history);
                states.find(|state| state.value.updated).map(|state| state.at)
            }
        };
        crossed.into_iter().chain(self.due_since()).fold(self.requested, Timestamp::min)
    }

    /// Whether what was seen at this time may have happened earlier, while we could not watch.
    fn was_catching_up(self, at: Timestamp) -> bool {
        let probes = [API_PROBE_NEW, API_PROBE_REUSED].into_iter();
        let outages = probes.flat_map(|probe| self.round.outages_of(probe));
        let gaps = self.round.gaps.iter().map(|gap| (gap.from, Some(gap.to)));
        let mut blind = outages.map(|outage| (outage.from, outage.to)).chain(gaps);
        blind.any(|(from, to)| from < at && to.is_none_or(|to| at <= after(to, WATCH_CATCH_UP)))
    }

    /// The fewest that can be updated at the point. With few pods, that is well past it.
    fn fewest_at_point(self, total: u32) -> u32 {
        match self.trigger {
            RollbackTrigger::Percent(percent) => {
                let step = (u64::from(*percent) * u64::from(total)).div_ceil(100);
                u32::try_from(step).unwrap_or(total)
            }
            RollbackTrigger::Component(wanted) => {
                let inventory = self.round.plan.inventory.iter();
                let mut workloads = inventory.flat_map(|inventory| inventory.of_kind(WORKLOAD));
                let is_counted = |name: &String| self.round.components.contains_key(name);
                let named = workloads.find(|(name, _)| is_named(name, wanted) && is_counted(name));
                named.and_then(|(_, workload)| u32::try_from(workload.size).ok()).unwrap_or(1)
            }
        }
    }

    fn why_late(self) -> Option<String> {
        if self.details.after_completion {
            return Some("the upgrade had completed before it could be requested".to_owned());
        }
        if self.due_since().is_none() && self.request_says_if_late() {
            return None;
        }
        let progress = self.details.progress?;
        let updated = progress.updated;
        let total = self.final_updated_count(progress);
        let seen = self.point_first_seen_at();
        let step_is_known = !self.was_catching_up(seen);
        if step_is_known && between(seen, self.requested) <= SAME_STEP {
            return None;
        }
        // A step that nobody saw is at least as far as the last one that was seen.
        let until = if step_is_known { after(seen, SAME_STEP) } else { seen };
        let last_seen = self.round.progress.iter().rfind(|step| step.at < until);
        let step = last_seen.map_or(0, |step| step.value.updated).max(self.fewest_at_point(total));
        let late_by = percentage_points(updated.saturating_sub(step), total);
        (late_by > MAX_POINTS_LATE || step < total && updated >= total)
            .then(|| format!("it was requested only with {updated} of {total} updated"))
    }

    /// The rollback of a program goes out when its undo starts. That waits for the upgrade's program to end.
    fn why_undo_started_late(self) -> Option<String> {
        let undo = self.leg()?.program.as_ref().filter(|undo| undo.attempt == 1)?;
        let requested = self.details.progress?;
        let at_start = self.round.progress.iter().rfind(|step| step.at <= undo.started)?;
        let updated = at_start.value.updated;
        let total = self.final_updated_count(requested);
        let late_by = percentage_points(updated.saturating_sub(requested.updated), total);
        let is_late =
            between(self.requested, undo.started) > PROMPT_START && late_by > MAX_POINTS_LATE;
        is_late.then(|| format!("its undo could start only with {updated} of {total} updated"))
    }

    /// The tracked workloads whose pods are counted.
    fn counted_workloads(self) -> impl Iterator<Item = String> {
        track::progress_workloads(&self.round.plan).map(ToString::to_string)
    }

    /// How many are updated at the end of the upgrade.
    fn final_updated_count(self, progress: Progress) -> u32 {
        // The total of tracked objects also has the old ones that are on their way out.
        let of_objects =
            track::is_tracked(&self.round.plan) && self.counted_workloads().next().is_none();
        if of_objects { self.round.plan.size } else { progress.total }
    }

    fn is_all_updated(self, progress: Progress) -> bool {
        progress.updated >= self.final_updated_count(progress)
    }

    /// Whether a tracked workload had its original template back by then. A checkpoint does not say, and
    /// then the process that wrote it has judged that time.
    fn template_was_back(self, at: Timestamp) -> bool {
        self.counted_workloads().any(|name| {
            let mut states = self.round.components.get(&name).into_iter().flatten();
            states.rfind(|state| state.at <= at).is_none_or(|state| state.value.updating)
        })
    }

    /// Whether everything was updated after the request, before anything acted on it. What is in flight
    /// when the rollback takes hold may still arrive, and that does not count.
    fn upgrade_ran_to_end(self, status: &TargetStatus, now: Timestamp) -> bool {
        let is_whole = |seen: Option<Progress>| seen.is_some_and(|seen| self.is_all_updated(seen));
        if let Some(at_request) = self.details.progress.filter(|at| self.is_all_updated(*at)) {
            // Old objects that linger can keep the share below its point until all the new ones are there.
            return at_request.updated < at_request.total;
        }
        if !track::is_tracked(&self.round.plan) {
            let is_unanswered =
                matches!(status.request, RequestStatus::Pending | RequestStatus::Refused { .. });
            return is_unanswered && is_whole(status.progress);
        }
        let steps = self.round.progress.iter().rev().take_while(|step| step.at >= self.requested);
        let mut steps =
            steps.map(|step| (step.at, Some(step.value))).chain([(now, status.progress)]);
        steps.any(|(at, progress)| is_whole(progress) && !self.template_was_back(at))
    }

    /// Whether the cluster shows that it has acted on the request.
    fn has_taken_hold(self, status: &TargetStatus, now: Timestamp) -> bool {
        match status.request {
            RequestStatus::Reached(_) => true,
            _ if !track::is_tracked(&self.round.plan) => {
                self.leg().is_some_and(|leg| leg.accepted().is_some())
            }
            _ if self.counted_workloads().next().is_some() => self.template_was_back(now),
            _ => {
                status.progress.map(|now| now.updated)
                    < self.round.peak_progress().map(|peak| peak.updated)
            }
        }
    }

    /// The length of a gap that has just ended, and in which the rollback took hold.
    fn gap_hiding_rollback(self, now: Timestamp) -> Option<Duration> {
        let gap = self.round.gaps.last().filter(|_| track::is_tracked(&self.round.plan))?;
        let acted = self.leg()?.program.as_ref().map_or(self.requested, |program| program.started);
        let length = between(gap.from.max(acted), gap.to);
        let was_whole = self.details.progress.is_none_or(|progress| self.is_all_updated(progress));
        (length >= LONG_GAP && between(gap.to, now) <= WATCH_CATCH_UP && !was_whole)
            .then_some(length)
    }
}

/// The result that a late request has to carry, in case this process dies before it can store it.
pub fn result_for_late_request(
    round: &Round,
    details: &RollbackDetails,
    now: Timestamp,
) -> Option<CheckResult> {
    let rollback = PlannedRollback::new(round, details, now)?;
    let why = rollback.why_late().filter(|_| rollback.request_says_if_late())?;
    Some(missed_result(rollback.trigger, &why))
}

/// A result that the rollback under way has just earned. A pass can still turn inconclusive.
pub fn judge_running_rollback(
    round: &Round,
    status: &TargetStatus,
    now: Timestamp,
) -> Option<CheckResult> {
    let leg = round.last_request_leg().filter(|leg| leg.reached().is_none())?;
    let rollback = PlannedRollback::in_round(round).filter(|rollback| rollback.is_mid_upgrade())?;
    let known = round.check(&CheckId::RollbackPoint).map(|check| check.result);
    let is_reversal =
        leg.request.direction == Direction::Rollback && leg.request.step == LegNumber::REVERSAL;
    if !is_reversal || known > Some(Verdict::Pass) {
        return None;
    }
    let missed = |why: &str| Some(missed_result(rollback.trigger, why));
    if let Some(why) = known.is_none().then(|| rollback.why_late()).flatten() {
        return missed(&why);
    }
    if rollback.upgrade_ran_to_end(status, now) {
        return missed("the upgrade completed before the rollback took effect");
    }
    if let Some(why) = rollback.why_undo_started_late() {
        return missed(&why);
    }
    if known.is_some() || !rollback.has_taken_hold(status, now) {
        return None;
    }
    let Some(gap) = rollback.gap_hiding_rollback(now).map(format_duration) else {
        return Some(rollback.on_time_result());
    };
    missed(&format!(
        "the upgrade may have completed during the {gap} that upheaval was not watching"
    ))
}

pub fn judge(JudgeInputs { round, .. }: JudgeInputs) -> Vec<CheckResult> {
    let is_open = round.got_under_way() && round.check(&CheckId::RollbackPoint).is_none();
    let Some(trigger) = round.plan.rollback_at.as_ref().filter(|_| is_open) else {
        return Vec::new();
    };
    if let Some(rollback) = PlannedRollback::in_round(round) {
        let why_late = rollback.why_late().filter(|_| rollback.is_mid_upgrade());
        let missed = why_late.map(|why| missed_result(trigger, &why));
        return vec![missed.unwrap_or_else(|| rollback.on_time_result())];
    }
    let why = match round.rollback().map(|(_, details)| details.cause) {
        None | Some(RollbackCause::Planned) => "it was never requested",
        Some(RollbackCause::Failure) => "a failure triggered the rollback earlier",
        Some(RollbackCause::Budget) => "an exceeded budget triggered the rollback earlier",
        Some(RollbackCause::Interrupted) => "the upgrade's program was cut short first",
        Some(RollbackCause::Abort) => "an abort triggered the rollback earlier",
    };
    vec![missed_result(trigger, why)]
}
