//! The next thing to do while no round is under way: start one, wait, or end the run.

use std::time::Duration;

use jiff::Timestamp;

use super::Step;
use super::inputs::describe_state_regression;
use crate::checks::built_in::not_aborted;
use crate::cluster::snapshot::Snapshot;
use crate::common::text::join_first;
use crate::common::time::{after, format_duration};
use crate::drill::rounds::NextRound;
use crate::drill::{Drill, preflight, rounds};
use crate::journal::deadline::DeadlineStatus;
use crate::journal::{CheckId, CheckResult, Event, IdleReason, Run, Verdict, deadline, hop_index};

const MAX_RENDERING_AGE: Duration = Duration::from_secs(60);

pub struct BetweenRoundsInputs<'a> {
    pub drill: &'a Drill,
    pub run: &'a Run,
    pub snapshot: &'a Snapshot,
    /// Whether the last step read every source.
    pub just_verified: bool,
    /// Why the journal cannot be written.
    pub journal_error: Option<&'a str>,
    pub now: Timestamp,
    pub wall: Timestamp,
}

impl BetweenRoundsInputs<'_> {
    pub fn next_step(&self) -> Step {
        let event = match rounds::next_round(self.drill, self.run, self.now, self.wall) {
            NextRound::End => Event::RunEnded { check: self.run_ending_result() },
            NextRound::Wait { reason, until, .. } if self.idle_since(reason).is_some() => {
                return Step::Wait(until);
            }
            NextRound::Wait { reason, message, .. } => Event::Idle { reason, message },
            NextRound::Reset => return Step::Reset,
            NextRound::Start(number) => return self.start_round_if_fit(number),
        };
        Step::Record(vec![event])
    }

    fn idle_since(&self, reason: IdleReason) -> Option<Timestamp> {
        self.run.idle.as_ref().filter(|idle| idle.value.0 == reason).map(|idle| idle.at)
    }

    fn needs_upgrade_preview(&self) -> bool {
        let last_ended = self.run.rounds.last().and_then(|round| round.ended);
        let is_fresh =
            |at| Some(at) > last_ended && self.run.elapsed(at, self.now) < MAX_RENDERING_AGE;
        let renders = self
            .drill
            .upgrade_programs()
            .is_some_and(|programs| programs.next_command(&[]).is_some());
        renders && !self.snapshot.rendered_at.is_some_and(is_fresh)
    }

    fn start_round_if_fit(&self, number: u64) -> Step {
        let Self { drill, run, snapshot, now, .. } = *self;
        if self.needs_upgrade_preview() {
            return Step::Render;
        }
        let inventory = preflight::take_round_inventory(drill, snapshot, run.rounds.last());
        let hop = hop_index(number, drill.hops());
        let mut problems = preflight::cluster_findings(drill, snapshot, &inventory, hop).problems;
        problems.extend(deadline::worst_read_error(snapshot).map(deadline::describe_read_error));
        problems.extend(self.journal_error.map(str::to_owned));
        if problems.is_empty() {
            if !self.just_verified {
                return Step::Verify;
            }
            let plan = rounds::plan_round(drill, snapshot, run, number);
            return Step::Record(vec![Event::RoundStarted(Box::new(plan))]);
        }
        let limit = rounds::fit_cluster_timeout(drill);
        let listed = join_first(&problems, 3, "; ");
        let Some(since) = self.idle_since(IdleReason::Unfit) else {
            let message = format!("a fit cluster: {listed}");
            return Step::Record(vec![Event::Idle { reason: IdleReason::Unfit, message }]);
        };
        match deadline::deadline_status(run.deadline_after(since, limit), run, snapshot, now) {
            // The disk can recover without any change in the cluster to wake us.
            DeadlineStatus::Ahead(until) => {
                Step::Wait(Some(until.min(after(now, Duration::from_secs(10)))))
            }
            DeadlineStatus::Unverified => Step::Verify,
            DeadlineStatus::Passed | DeadlineStatus::Unreadable { .. } => {
                let limit = format_duration(limit);
                let why = format!("round {number} could not start within {limit}: {listed}");
                let check = Some(drill.check_result(CheckId::FitForRound, Verdict::Fail, why));
                Step::Record(vec![Event::RunEnded { check }])
            }
        }
    }

    /// For what ends a run between its rounds.
    fn run_ending_result(&self) -> Option<CheckResult> {
        if let Some(failure) = rounds::reset_failure(self.run) {
            return Some(rounds::failed_reset_result(format!("`reset` {failure}")));
        }
        let judged = self.run.rounds.last().is_some_and(|round| round.failed(&CheckId::StateKept));
        if let Some(evidence) = self.run.went_backwards.as_ref().filter(|_| !judged) {
            let why = describe_state_regression(evidence);
            return Some(self.drill.check_result(CheckId::StateKept, Verdict::Fail, why));
        }
        self.run.aborted.then(|| not_aborted::aborted_result("the drill was aborted"))
    }
}
