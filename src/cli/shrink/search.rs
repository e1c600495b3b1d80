//! What to try next. It follows from the tries so far alone, so a search resumes where it was.
//!
//! One failure shows that a schedule can fail. That it cannot takes several tries, so each candidate gets
//! one before any gets a second.

use std::collections::BTreeSet;

use super::record::{Try, TryResult};

/// Giving up wrongly, and keeping a needless fault, are the errors that last. They get this many times the tries.
const CARE: usize = 3;

#[derive(Clone, Copy)]
pub struct Search<'a> {
    /// How many faults the first schedule has.
    pub faults: usize,
    /// `--tries`.
    pub repeats: usize,
    pub tries: &'a [Try],
}

fn without(schedule: &[usize], removed: &[usize]) -> Vec<usize> {
    schedule.iter().copied().filter(|it| !removed.contains(it)).collect()
}

impl<'a> Search<'a> {
    /// The smallest schedule that has failed.
    pub fn best(self) -> Option<&'a [usize]> {
        let failed = self.tries.iter().filter(|it| it.result == TryResult::Failed);
        failed.map(|it| &it.faults[..]).min_by_key(|it| it.len())
    }

    /// How often this schedule has failed, and has been tried.
    pub fn score(self, schedule: &[usize]) -> (usize, usize) {
        let own = self.tries.iter().filter(|it| it.faults == schedule);
        (own.clone().filter(|it| it.result == TryResult::Failed).count(), own.count())
    }

    /// Whether some schedule has both failed and not.
    fn is_intermittent(self) -> bool {
        self.tries.iter().any(|it| it.result != TryResult::Failed && self.score(&it.faults).0 > 0)
    }

    /// The tries of it, and the passes of larger schedules that have never failed. What those lack, it lacks too.
    fn evidence_against(self, candidate: &[usize]) -> usize {
        let covers = |it: &&Try| {
            it.faults == candidate
                || it.result == TryResult::Passed
                    && candidate.iter().all(|fault| it.faults.contains(fault))
                    && self.score(&it.faults).0 == 0
        };
        self.tries.iter().filter(covers).count()
    }

    /// The tries that are left if none fails, the most promising first. Empty when the search is over.
    pub fn plan(self) -> Vec<Vec<usize>> {
        let owed = |schedule: Vec<usize>, wanted: usize| {
            vec![schedule.clone(); wanted.saturating_sub(self.score(&schedule).1)]
        };
        let Some(best) = self.best() else {
            return owed((0..self.faults).collect(), self.repeats * CARE);
        };
        let mut plan = owed(Vec::new(), if best.is_empty() { 0 } else { self.repeats });
        // Halves go first, then quarters, and at last single faults.
        let sizes = std::iter::successors(Some(best.len().div_ceil(2).max(1)), |it| {
            (*it > 1).then(|| it.div_ceil(2))
        });
        let mut seen = BTreeSet::from([Vec::new()]);
        let candidates = sizes.flat_map(|size| best.chunks(size).rev()).map(|it| without(best, it));
        let candidates = candidates.filter(|it| seen.insert(it.clone()));
        let candidates = Vec::from_iter(candidates.map(|it| (self.evidence_against(&it), it)));
        for turn in 0..self.repeats {
            plan.extend(
                candidates.iter().filter(|(against, _)| *against <= turn).map(|(_, it)| it.clone()),
            );
        }
        plan.extend(owed(best.to_vec(), self.repeats));
        // A fault may hide the failure as well as cause it, so the result rests on tries of just these.
        let wanted = self.repeats * if self.is_intermittent() { CARE } else { 1 };
        for turn in 0..wanted {
            for smaller in best.chunks(1).map(|it| without(best, it)) {
                let planned = plan.iter().filter(|it| **it == smaller).count();
                plan.extend((self.score(&smaller).1 + planned <= turn).then_some(smaller));
            }
        }
        plan
    }

    /// The faults of the best schedule without which no try passed, so that the need for them is not shown.
    pub fn unproven(self) -> Vec<usize> {
        let best = self.best().unwrap_or_default();
        let passed_without = |fault: &usize| {
            self.tries
                .iter()
                .any(|it| it.result == TryResult::Passed && it.faults == without(best, &[*fault]))
        };
        best.iter().copied().filter(|it| !passed_without(it)).collect()
    }
}
