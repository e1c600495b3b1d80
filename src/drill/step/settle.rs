//! The last two waits of a leg: for the pools, and for an unbroken healthy period.

use jiff::Timestamp;

use super::{Situation, Step};
use crate::drill::{
    health::{inventory, workloads},
    state::{CheckKind, Event, Leg, Since, Verdict},
    target::Pools,
    time::{human, stamp},
};

impl Situation<'_> {
    /// `poolTimeout` is for each node, since pools can have any number of them.
    pub(super) fn await_pools(&self, leg: &Leg, reached: Timestamp) -> Step {
        let timeout = self.drill.upgrade.pool_timeout;
        let moved = leg.pool_progress.map_or(reached, |progress| progress.moved);
        match &self.reading.pools {
            None => Step::Record(vec![Event::PoolsDone]),
            Some(Pools::Done(said)) => {
                let what = "the pools' last step";
                let (mut result, mut message) = self.in_time(what, moved, timeout, *said);
                if result == Verdict::Fail && leg.pool_progress.is_none_or(|it| it.left > 1) {
                    result = Verdict::Inconclusive;
                    message = format!(
                        "the pools completed, but nobody saw if each node did within {}",
                        human(timeout)
                    );
                }
                Step::Record(vec![self.check(CheckKind::Pools, result, message), Event::PoolsDone])
            }
            Some(Pools::Unfinished { why, .. }) => {
                self.unless_passed(self.run.limit(moved, timeout), CheckKind::Pools, || {
                    let (timeout, moved) = (human(timeout), stamp(moved));
                    let message =
                        format!("no node was updated in the {timeout} after {moved}: {why}");
                    self.fail(CheckKind::Pools, message)
                })
            }
        }
    }

    pub(super) fn settle(&self, leg: &Leg, pools_done: Timestamp) -> Step {
        let (run, upgrade) = (self.run, &self.drill.upgrade);
        let last_outcome =
            self.round.reboots.last().and_then(|reboot| reboot.end.as_ref()).map(|end| end.at);
        let began = last_outcome.map_or(pools_done, |outcome| outcome.max(pools_done));
        let limit = run.limit(began, upgrade.settle_timeout);
        let (settle, timeout) = (human(upgrade.settle), human(upgrade.settle_timeout));
        let too_late =
            leg.last_problem.as_ref().filter(|it| run.limit(it.at, upgrade.settle) > limit);
        // What only we failed to see is not the cluster's failure, so it gets as long again.
        let last_try = run.limit(limit.max(run.resumed), upgrade.settle_timeout);
        let why = match (&leg.health, too_late) {
            (Some(Since { at, value: Some(problem) }), _) if !leg.unseen => {
                format!("since {}, {problem}", stamp(*at))
            }
            (_, Some(Since { at, value })) => {
                format!("it has been healthy only since {}, and before that {value}", stamp(*at))
            }
            (Some(Since { at, value: None }), None) if *at <= last_try => {
                return self.confirm(leg, run.limit(*at, upgrade.settle));
            }
            (health, None) => {
                // A read shows whether the trouble is still there, and whose it is.
                let first = if health.as_ref().is_some_and(|it| it.value.is_some()) {
                    limit
                } else {
                    last_try
                };
                return self.unless_passed(first, CheckKind::Settled, || {
                    let message =
                        format!("the cluster could not be watched for {settle} without a gap");
                    Step::Record(vec![self.check(
                        CheckKind::Settled,
                        Verdict::Inconclusive,
                        message,
                    )])
                });
            }
        };
        self.unless_passed(limit, CheckKind::Settled, || {
            self.fail(
                CheckKind::Settled,
                format!("the cluster was never healthy for {settle} within {timeout}: {why}"),
            )
        })
    }

    /// A period that nothing breaks until `end` counts once the pods that were starting in it are ready.
    fn confirm(&self, leg: &Leg, end: Timestamp) -> Step {
        let upgrade = &self.drill.upgrade;
        self.unless_passed(end, CheckKind::Settled, || {
            if let Some(why) = workloads::all(self.snapshot).find_map(|it| it.unconfirmed(end)) {
                let (limit, timeout) =
                    (self.run.limit(end, upgrade.settle_timeout), human(upgrade.settle_timeout));
                return self.unless_passed(limit, CheckKind::Settled, || {
                    self.fail(
                        CheckKind::Settled,
                        format!("{timeout} after the settle period, {why}"),
                    )
                });
            }
            if let Some(name) = inventory::dropped_unseen(self.snapshot, self.round) {
                let message =
                    format!("operator {name} is gone, and nobody saw if the upgrade dropped it");
                let check = self.check(CheckKind::Settled, Verdict::Inconclusive, message);
                return Step::Record(vec![check]);
            }
            let message = format!("healthy for {} after {}", human(upgrade.settle), self.goal(leg));
            let changes = inventory::changes(self.snapshot, self.round);
            let notes = changes.into_iter().chain(self.reading.notes.clone());
            let notes = notes.filter(|note| !self.round.notes.contains(note));
            let settled = [self.check(CheckKind::Settled, Verdict::Pass, message), Event::Settled];
            Step::Record(notes.map(|message| Event::Noted { message }).chain(settled).collect())
        })
    }
}
