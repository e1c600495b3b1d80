//! Puts a probe's overlapping samples back in the order in which they started.

use std::collections::BTreeMap;

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum ProbeSample {
    Good,
    Bad(String),
    /// Bad, and the server did not even answer.
    NoAnswer(String),
    /// It failed for a reason on our side.
    Unusable(String),
}

/// `T` says when a sample started.
pub struct SampleQueue<T> {
    waiting: BTreeMap<u64, (T, Option<ProbeSample>)>,
    started: u64,
    failing: bool,
}

impl<T> Default for SampleQueue<T> {
    fn default() -> Self {
        Self { waiting: BTreeMap::new(), started: 0, failing: false }
    }
}

impl<T> SampleQueue<T> {
    /// Returns the number to finish it by.
    pub fn start(&mut self, when: T) -> u64 {
        self.started += 1;
        self.waiting.insert(self.started, (when, None));
        self.started
    }

    pub fn finish(&mut self, number: u64, sample: ProbeSample) {
        if let Some((_, result)) = self.waiting.get_mut(&number) {
            *result = Some(sample);
        }
    }

    pub fn oldest(&self) -> Option<&T> {
        self.waiting.values().next().map(|(when, _)| when)
    }

    /// In an outage, a good sample does not wait for earlier ones that hang: the outage covers them, and
    /// would otherwise stay open until their deadline.
    pub fn pop_finished(&mut self) -> Option<(T, ProbeSample)> {
        let recovered =
            self.failing && self.waiting.values().any(|(_, it)| *it == Some(ProbeSample::Good));
        loop {
            let first =
                self.waiting.first_entry().filter(|it| recovered || it.get().1.is_some())?;
            if let (when, Some(sample)) = first.remove() {
                self.failing = matches!(sample, ProbeSample::Bad(_) | ProbeSample::NoAnswer(_));
                return Some((when, sample));
            }
        }
    }
}
