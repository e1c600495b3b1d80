//! Puts a probe's overlapping samples back in the order in which they started.

use std::collections::BTreeMap;

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Sample {
    Good,
    Bad(String),
    /// It failed for a reason on our side.
    Unusable(String),
}

/// `T` says when a sample started.
pub struct Queue<T> {
    waiting: BTreeMap<u64, (T, Option<Sample>)>,
    started: u64,
    failing: bool,
}

impl<T> Default for Queue<T> {
    fn default() -> Self {
        Self { waiting: BTreeMap::new(), started: 0, failing: false }
    }
}

impl<T> Queue<T> {
    /// Returns the number to finish it by.
    pub fn start(&mut self, when: T) -> u64 {
        self.started += 1;
        self.waiting.insert(self.started, (when, None));
        self.started
    }

    pub fn finish(&mut self, number: u64, sample: Sample) {
        if let Some((_, result)) = self.waiting.get_mut(&number) {
            *result = Some(sample);
        }
    }

    pub fn oldest(&self) -> Option<&T> {
        self.waiting.values().next().map(|(when, _)| when)
    }

    /// In an outage, a good sample does not wait for earlier ones that hang: the outage covers them, and
    /// would otherwise stay open until their deadline.
    pub fn pop(&mut self) -> Option<(T, Sample)> {
        let recovered =
            self.failing && self.waiting.values().any(|(_, it)| *it == Some(Sample::Good));
        loop {
            let first =
                self.waiting.first_entry().filter(|it| recovered || it.get().1.is_some())?;
            if let (when, Some(sample)) = first.remove() {
                self.failing = matches!(sample, Sample::Bad(_));
                return Some((when, sample));
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_good_sample_waits_for_a_hung_one_unless_that_is_within_an_outage() {
        let (mut queue, bad) = (Queue::default(), Sample::Bad("no answer".to_owned()));
        let [first, second, third] = ["first", "second", "third"].map(|name| queue.start(name));
        queue.finish(third, Sample::Good);
        assert_eq!(queue.pop(), None);
        queue.finish(first, bad.clone());
        assert_eq!(queue.pop(), Some(("first", bad.clone())));
        assert_eq!(queue.pop(), Some(("third", Sample::Good)));
        queue.finish(second, bad);
        assert_eq!(queue.pop(), None);
    }
}
