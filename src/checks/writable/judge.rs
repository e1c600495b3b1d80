//! Sorts the answers by what they mean, and puts them into words.

use std::collections::{BTreeMap, BTreeSet};

use super::dry_run::Answer;
use super::refusal::Refusal;
use super::sample::Candidate;
use crate::common::cause;
use crate::common::text::{join_first, sanitize, truncate_to};

/// The answers that were no yes, by what they mean.
#[derive(Default)]
pub struct Refused<'a> {
    /// By the server's words, without the names and values that it quotes.
    unwritable: BTreeMap<String, Vec<(&'a Candidate, String)>>,
    without_right: BTreeSet<&'a str>,
    by_policy: Vec<(&'a Candidate, String)>,
    unanswered: Vec<&'a Candidate>,
}

impl<'a> Refused<'a> {
    pub fn sort(
        candidates: &'a [Candidate],
        answers: &[Answer],
        objects_to_us: impl Fn(&Refusal) -> bool,
    ) -> Self {
        let mut refused = Self::default();
        for (candidate, answer) in candidates.iter().zip(answers) {
            match answer {
                Answer::Writable | Answer::Refused(Refusal::Race, _) => {}
                Answer::NotAsked | Answer::Refused(Refusal::Outage, _) => {
                    refused.unanswered.push(candidate)
                }
                Answer::Refused(Refusal::NoRight, _) => {
                    _ = refused.without_right.insert(&candidate.collection.resource)
                }
                Answer::Refused(refusal, error) => {
                    let words = truncate_to(&cause::condense(&error.to_string()), 500);
                    if objects_to_us(refusal) {
                        refused.by_policy.push((candidate, words));
                    } else {
                        let cause = String::from_iter(
                            words.replace(&candidate.name, "").split('"').step_by(2),
                        );
                        refused.unwritable.entry(cause).or_default().push((candidate, words));
                    }
                }
            }
        }
        refused
    }

    pub fn describe_unwritable(&self, verb: &str) -> Vec<String> {
        self.unwritable.values().map(|objects| describe_objects(objects, verb)).collect()
    }

    /// Each cause, and below it all the objects that it refuses.
    pub fn as_text_lines(&self) -> String {
        let describe = |objects: &Vec<(&Candidate, String)>| {
            let labels =
                BTreeSet::from_iter(objects.iter().map(|(candidate, _)| candidate.label()));
            let lines = labels.iter().map(|label| format!("  {}\n", sanitize(label)));
            let words = objects.first().map_or("", |(_, words)| words);
            format!("{}\n{}", sanitize(words), String::from_iter(lines))
        };
        self.unwritable.values().map(describe).collect()
    }

    pub fn describe_unasked(&self) -> Vec<String> {
        let resources = join_first(&self.without_right, 6, ", ");
        let unanswered =
            join_first(self.unanswered.iter().map(|candidate| candidate.label()), 2, ", ");
        let parts = [
            (!self.without_right.is_empty())
                .then(|| format!("{resources}, wherever we may not patch them")),
            (!self.by_policy.is_empty()).then(|| {
                describe_objects(&self.by_policy, "may not be written with the drill's credentials")
            }),
            (!self.unanswered.is_empty())
                .then(|| format!("{unanswered}, for which the API gave no answer")),
        ];
        parts.into_iter().flatten().collect()
    }
}

fn describe_objects(objects: &[(&Candidate, String)], verb: &str) -> String {
    let labels =
        BTreeMap::from_iter(objects.iter().map(|(candidate, words)| (candidate.label(), words)));
    let words = labels.values().next().map_or("", |words| words);
    format!("{} {verb}: {words}", join_first(labels.keys(), 3, ", "))
}
