//! What to try next. It follows from the tries so far alone, so a search resumes where it was.
//!
//! One failure shows that a schedule can fail, but it takes several passes to show that it cannot. So
//! each candidate gets one try before any gets a second.

use std::collections::BTreeSet;

use super::{Try, TryResult};

/// Two mistakes cannot be undone: giving up, and keeping a needless fault. Those decisions get this
/// many times the usual tries.
const EXTRA_CARE_FACTOR: usize = 3;

#[derive(Clone, Copy)]
pub struct Search<'a> {
    /// How many faults the first schedule has.
    pub faults: usize,
    /// `--tries`.
    pub repeats: usize,
    pub tries: &'a [Try],
}

fn without_faults(schedule: &[usize], removed: &[usize]) -> Vec<usize> {
    schedule.iter().copied().filter(|fault| !removed.contains(fault)).collect()
}

impl<'a> Search<'a> {
    pub fn smallest_failing(self) -> Option<&'a [usize]> {
        let failed = self.tries.iter().filter(|tried| tried.result == TryResult::Failed);
        failed.map(|tried| &tried.faults[..]).min_by_key(|faults| faults.len())
    }

    /// How often this schedule has failed, and has been tried.
    pub fn failures_and_tries(self, schedule: &[usize]) -> (usize, usize) {
        let own = self.tries.iter().filter(|tried| tried.faults == schedule);
        (own.clone().filter(|tried| tried.result == TryResult::Failed).count(), own.count())
    }

    /// Whether some schedule has both failed and not.
    fn is_intermittent(self) -> bool {
        let mut not_failed = self.tries.iter().filter(|tried| tried.result != TryResult::Failed);
        not_failed.any(|tried| self.failures_and_tries(&tried.faults).0 > 0)
    }

    /// Counts the tries of the candidate, and the passes of its supersets that have never failed.
    fn harmless_tries(self, candidate: &[usize]) -> usize {
        let covers = |tried: &&Try| {
            tried.faults == candidate
                || tried.result == TryResult::Passed
                    && candidate.iter().all(|fault| tried.faults.contains(fault))
                    && self.failures_and_tries(&tried.faults).0 == 0
        };
        self.tries.iter().filter(covers).count()
    }

    /// The tries that are left if none fails, the most promising first. Empty when the search is over.
    pub fn plan(self) -> Vec<Vec<usize>> {
        let missing_tries = |schedule: Vec<usize>, wanted: usize| {
            vec![schedule.clone(); wanted.saturating_sub(self.failures_and_tries(&schedule).1)]
        };
        let Some(best) = self.smallest_failing() else {
            return missing_tries((0..self.faults).collect(), self.repeats * EXTRA_CARE_FACTOR);
        };
        let mut plan = missing_tries(Vec::new(), if best.is_empty() { 0 } else { self.repeats });
        // Halves go first, then quarters, and at last single faults.
        let sizes = std::iter::successors(Some(best.len().div_ceil(2).max(1)), |size| {
            (*size > 1).then(|| size.div_ceil(2))
        });
        let mut seen = BTreeSet::from([Vec::new()]);
        let removals = sizes.flat_map(|size| best.chunks(size).rev());
        let mut candidates = Vec::from_iter(removals.map(|removed| without_faults(best, removed)));
        candidates.retain(|candidate| seen.insert(candidate.clone()));
        let against = Vec::from_iter(candidates.iter().map(|faults| self.harmless_tries(faults)));
        for turn in 0..self.repeats {
            let due = candidates.iter().zip(&against).filter(|(_, against)| **against <= turn);
            plan.extend(due.map(|(candidate, _)| candidate.clone()));
        }
        plan.extend(missing_tries(best.to_vec(), self.repeats));
        // A fault may hide the failure as well as cause it, so the result rests on tries of just these.
        let wanted = self.repeats * if self.is_intermittent() { EXTRA_CARE_FACTOR } else { 1 };
        for turn in 0..wanted {
            for smaller in best.chunks(1).map(|removed| without_faults(best, removed)) {
                let planned = plan.iter().filter(|schedule| **schedule == smaller).count();
                plan.extend(
                    (self.failures_and_tries(&smaller).1 + planned <= turn).then_some(smaller),
                );
            }
        }
        plan
    }

    /// The faults of the best schedule that may be needless, because no try without them has passed.
    pub fn unproven_faults(self) -> Vec<usize> {
        let best = self.smallest_failing().unwrap_or_default();
        let passed_without = |fault: &usize| {
            let mut passed = self.tries.iter().filter(|tried| tried.result == TryResult::Passed);
            passed.any(|tried| tried.faults == without_faults(best, &[*fault]))
        };
        best.iter().copied().filter(|fault| !passed_without(fault)).collect()
    }
}
