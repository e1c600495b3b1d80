//! The last two waits of a leg: for the pools, and for an unbroken healthy period.

use jiff::Timestamp;

use super::inputs::{Step, StepInputs};
use crate::common::time::{format_duration, format_time};
use crate::health::{self, inventory, nodes};
use crate::journal::{CheckId, Event, Timestamped, UpgradeLeg, Verdict};
use crate::targets::NodePoolsStatus;

impl StepInputs<'_> {
    /// `poolTimeout` is for each node, since pools can have any number of them.
    pub(super) fn await_pools(&self, leg: &UpgradeLeg, reached: Timestamp) -> Step {
        let timeout = self.drill.upgrade.pool_timeout;
        let moved = leg.pool_progress.map_or(reached, |progress| progress.moved);
        match &self.status.pools {
            None => Step::Record(vec![Event::PoolsDone]),
            Some(NodePoolsStatus::Done(said)) => {
                let what = "the pools' last step";
                let (mut result, mut message) = self.in_time(what, moved, timeout, *said);
                if result == Verdict::Fail && leg.pool_progress.is_none_or(|it| it.left > 1) {
                    result = Verdict::Inconclusive;
                    message = format!(
                        "the pools completed unobserved, so a node may have taken over {}",
                        format_duration(timeout)
                    );
                }
                Step::Record(vec![self.check(CheckId::Pools, result, message), Event::PoolsDone])
            }
            Some(NodePoolsStatus::Unfinished { why, .. }) => {
                self.after_deadline(self.run.limit(moved, timeout), CheckId::Pools, || {
                    let (timeout, moved) = (format_duration(timeout), format_time(moved));
                    let message =
                        format!("no node was updated in the {timeout} after {moved}: {why}");
                    self.fail(CheckId::Pools, message)
                })
            }
        }
    }

    pub(super) fn settle(&self, leg: &UpgradeLeg, pools_done: Timestamp) -> Step {
        let (run, upgrade) = (self.run, &self.drill.upgrade);
        let last_outcome =
            self.round.faults.last().and_then(|fault| fault.end.as_ref()).map(|end| end.at);
        let began = last_outcome.map_or(pools_done, |outcome| outcome.max(pools_done));
        let limit = run.limit(began, upgrade.settle_timeout);
        let (settle, timeout) =
            (format_duration(upgrade.settle), format_duration(upgrade.settle_timeout));
        let too_late =
            leg.last_problem.as_ref().filter(|it| run.limit(it.at, upgrade.settle) > limit);
        // A gap on our side is not the cluster's failure, so the cluster gets a second `settleTimeout`.
        let last_try = run.limit(limit.max(run.resumed), upgrade.settle_timeout);
        let why = match (&leg.health, too_late) {
            (Some(Timestamped { at, value: Some(problem) }), _) if !leg.unseen => {
                format!("since {}, {problem}", format_time(*at))
            }
            (_, Some(Timestamped { at, value })) => {
                let since = format_time(*at);
                format!("it has been healthy only since {since}, and before that {value}")
            }
            (Some(Timestamped { at, value: None }), None) if *at <= last_try => {
                return self.confirm(leg, run.limit(*at, upgrade.settle));
            }
            (health, None) => {
                // Read again, to see whether the cluster is still unreadable, and whose fault that is.
                let first = if health.as_ref().is_some_and(|it| it.value.is_some()) {
                    limit
                } else {
                    last_try
                };
                return self.after_deadline(first, CheckId::Settled, || {
                    let message =
                        format!("the cluster could not be watched for {settle} without a gap");
                    Step::Record(vec![self.check(CheckId::Settled, Verdict::Inconclusive, message)])
                });
            }
        };
        self.after_deadline(limit, CheckId::Settled, || {
            // What the target cannot judge is not the cluster's failure, if nothing else is wrong.
            let problem = leg.health.as_ref().and_then(|health| health.value.as_ref());
            if let Some(why) =
                problem.filter(|why| self.status.inconclusive_reason.as_ref() == Some(why))
            {
                return Step::Record(vec![self.check(
                    CheckId::Settled,
                    Verdict::Inconclusive,
                    why,
                )]);
            }
            let message = format!("the cluster was never healthy for {settle} within {timeout}");
            self.fail(CheckId::Settled, format!("{message}: {why}"))
        })
    }

    /// A period that nothing breaks until `end` counts once the pods that were starting in it are ready.
    fn confirm(&self, leg: &UpgradeLeg, end: Timestamp) -> Step {
        let upgrade = &self.drill.upgrade;
        self.after_deadline(end, CheckId::Settled, || {
            if let Some(why) = health::unconfirmed(self.snapshot, self.round, end) {
                let limit = self.run.limit(end, upgrade.settle_timeout);
                let timeout = format_duration(upgrade.settle_timeout);
                return self.after_deadline(limit, CheckId::Settled, || {
                    self.fail(CheckId::Settled, format!("{timeout} after the settle period, {why}"))
                });
            }
            let vanished = self.round.plan.inventory.as_ref().and_then(nodes::inconclusive_reason);
            if let Some(why) = self.status.unjudged.as_ref().or(vanished.as_ref()) {
                let limit = self.run.limit(end, upgrade.settle_timeout);
                return self.after_deadline(limit, CheckId::Settled, || {
                    Step::Record(vec![self.check(CheckId::Settled, Verdict::Inconclusive, why)])
                });
            }
            if let Some(message) = &self.status.inconclusive_reason {
                let check = self.check(CheckId::Settled, Verdict::Inconclusive, message);
                return Step::Record(vec![check]);
            }
            let message =
                format!("healthy for {} after {}", format_duration(upgrade.settle), self.goal(leg));
            let changes = inventory::changes(self.snapshot, self.round);
            let notes = changes.into_iter().chain(self.status.notes.clone());
            let notes = notes.filter(|note| !self.round.notes.contains(note));
            let settled = [self.check(CheckId::Settled, Verdict::Pass, message), Event::Settled];
            Step::Record(notes.map(|message| Event::Noted { message }).chain(settled).collect())
        })
    }
}
