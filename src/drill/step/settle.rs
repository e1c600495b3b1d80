//! The last two waits of a leg: for the pools, and for an unbroken healthy period.

use jiff::Timestamp;

use super::{Step, StepInputs};
use crate::common::time::{format_duration, format_time};
use crate::health::{self, inventory, nodes};
use crate::journal::{CheckId, Event, Health, PoolProgress, SettlePeriod, Timestamped, Verdict};
use crate::targets::NodePoolsStatus;

impl StepInputs<'_> {
    /// `poolTimeout` is for each node, since pools can have any number of them.
    pub(super) fn await_pools(&self, reached: Timestamp, pools: Option<PoolProgress>) -> Step {
        let timeout = self.drill.upgrade.pool_timeout;
        let moved = pools.map_or(reached, |progress| progress.moved);
        match &self.status.pools {
            None => Step::Record(vec![Event::PoolsDone]),
            Some(NodePoolsStatus::Done(said)) => {
                let what = "the pools' last step";
                let (mut result, mut message) = self.judge_timing(what, moved, timeout, *said);
                if result == Verdict::Fail && pools.is_none_or(|pools| pools.left > 1) {
                    result = Verdict::Inconclusive;
                    message = format!(
                        "the pools completed unobserved, so a node may have taken over {}",
                        format_duration(timeout)
                    );
                }
                let check = self.check_result_event(CheckId::Pools, result, message);
                Step::Record(vec![check, Event::PoolsDone])
            }
            Some(NodePoolsStatus::Unfinished { why, .. }) => {
                self.after_deadline(self.run.deadline_after(moved, timeout), CheckId::Pools, || {
                    let timeout = format_duration(timeout);
                    let moved = format_time(moved);
                    let message =
                        format!("no node was updated in the {timeout} after {moved}: {why}");
                    self.fail(CheckId::Pools, message)
                })
            }
        }
    }

    /// `goal` names the leg that the period follows.
    pub(super) fn step_for_settle_period(&self, period: &SettlePeriod, goal: &str) -> Step {
        if self.round.fault_in_flight().is_some() && self.round.fault_goes_first.is_none() {
            Step::Wait(None)
        } else if self.round.unrecovered_fault().is_some() {
            self.conclude_round()
        } else if period.settled_at().is_some() {
            self.begin_next_leg()
        } else {
            self.await_healthy_period(period, goal)
        }
    }

    fn await_healthy_period(&self, period: &SettlePeriod, goal: &str) -> Step {
        let run = self.run;
        let upgrade = &self.drill.upgrade;
        let problem = period.health().and_then(|health| health.value.problem());
        let last_outcome = self.round.faults.last().and_then(|fault| fault.ended_at());
        let began = last_outcome.map_or(period.began, |outcome| outcome.max(period.began));
        let limit = run.deadline_after(began, upgrade.settle_timeout);
        let settle = format_duration(upgrade.settle);
        let timeout = format_duration(upgrade.settle_timeout);
        let too_late = period
            .last_problem()
            .filter(|problem| run.deadline_after(problem.at, upgrade.settle) > limit);
        // A gap on our side is not the cluster's failure, so the cluster gets a second `settleTimeout`.
        let last_try = run.deadline_after(limit.max(run.resumed), upgrade.settle_timeout);
        let why = match (period.health(), too_late) {
            (Some(Timestamped { at, value: Health::Unhealthy(problem) }), _) => {
                format!("since {}, {problem}", format_time(*at))
            }
            (_, Some(Timestamped { at, value })) => {
                let since = format_time(*at);
                format!("it has been healthy only since {since}, and before that {value}")
            }
            (Some(Timestamped { at, value: Health::Healthy }), None) if *at <= last_try => {
                return self.confirm_settled(goal, run.deadline_after(*at, upgrade.settle));
            }
            (_, None) => {
                // Read again, to see whether the cluster is still unreadable, and whose fault that is.
                let first = if problem.is_some() { limit } else { last_try };
                return self.after_deadline(first, CheckId::Settled, || {
                    let message =
                        format!("the cluster could not be watched for {settle} without a gap");
                    self.record_inconclusive(CheckId::Settled, message)
                });
            }
        };
        self.after_deadline(limit, CheckId::Settled, || {
            // What the target cannot judge is not the cluster's failure, if nothing else is wrong.
            if let Some(why) =
                problem.filter(|why| self.status.inconclusive_reason.as_ref() == Some(why))
            {
                return self.record_inconclusive(CheckId::Settled, why);
            }
            let message = format!("the cluster was never healthy for {settle} within {timeout}");
            self.fail(CheckId::Settled, format!("{message}: {why}"))
        })
    }

    /// A period that nothing breaks until `end` counts once the pods that were starting in it are ready.
    fn confirm_settled(&self, goal: &str, end: Timestamp) -> Step {
        let upgrade = &self.drill.upgrade;
        let limit = self.run.deadline_after(end, upgrade.settle_timeout);
        self.after_deadline(end, CheckId::Settled, || {
            let starting = self.status.starting.clone().filter(|(since, _)| *since <= end);
            let unsettled = health::describe_unsettled(self.snapshot, self.round, end);
            if let Some(why) = unsettled.or(starting.map(|(_, problem)| problem)) {
                let timeout = format_duration(upgrade.settle_timeout);
                return self.after_deadline(limit, CheckId::Settled, || {
                    self.fail(CheckId::Settled, format!("{timeout} after the settle period, {why}"))
                });
            }
            let vanished = self.round.plan.inventory.as_ref().and_then(nodes::describe_vanished);
            if let Some(why) = self.status.unjudged.as_ref().or(vanished.as_ref()) {
                return self.after_deadline(limit, CheckId::Settled, || {
                    self.record_inconclusive(CheckId::Settled, why)
                });
            }
            if let Some(message) = &self.status.inconclusive_reason {
                return self.record_inconclusive(CheckId::Settled, message);
            }
            let message = format!("healthy for {} after {goal}", format_duration(upgrade.settle));
            let changes = inventory::describe_harmless_changes(self.snapshot, self.round);
            let notes = changes.into_iter().chain(self.status.notes.clone());
            let notes = notes.filter(|note| !self.round.notes.contains(note));
            let settled =
                [self.check_result_event(CheckId::Settled, Verdict::Pass, message), Event::Settled];
            Step::Record(notes.map(|message| Event::Noted { message }).chain(settled).collect())
        })
    }
}
