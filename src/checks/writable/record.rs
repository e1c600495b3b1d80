//! What could be written before the upgrade.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::dry_run::Answer;
use super::refusal::Refusal;
use super::sample::{Candidate, Priority};

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct WritableRecord {
    /// By the server's clock. An object that is younger was made during the drill.
    pub began: Option<Timestamp>,
    /// By `KIND.GROUP`. It has each kind that could be listed and has a patch verb.
    pub kinds: BTreeMap<String, KindAnswers>,
    /// Hashes of the UIDs of the objects that were asked about, each with whether it could be written.
    asked: BTreeMap<u64, bool>,
    refused_shapes: BTreeSet<u64>,
    /// The webhooks and policies that denied something already.
    pub earlier_judges: BTreeSet<String>,
}

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct KindAnswers {
    has_writable: bool,
    has_refused: bool,
}

impl WritableRecord {
    pub fn add_answer(&mut self, candidate: &Candidate, answer: &Answer) {
        let of_kind = self.kinds.entry(candidate.group_kind.to_string()).or_default();
        match answer {
            Answer::Writable => of_kind.has_writable = true,
            // These say nothing of the object.
            Answer::Refused(Refusal::Race | Refusal::NoRight, _) => return,
            Answer::Refused(refusal, _) => {
                of_kind.has_refused = true;
                self.refused_shapes.insert(candidate.shape);
                self.earlier_judges.extend(refusal.judge_name().cloned());
            }
            Answer::NotAsked => of_kind.has_refused = true,
        }
        self.asked.insert(candidate.uid_hash(), matches!(answer, Answer::Writable));
    }

    /// Whether it is a failure if this object cannot be written now.
    pub fn expects_writable(&self, candidate: &Candidate) -> bool {
        let Some(of_kind) = self.kinds.get(&*candidate.group_kind) else { return false };
        match self.asked.get(&candidate.uid_hash()) {
            Some(was_writable) => *was_writable,
            None if candidate.rank.0 == Priority::MadeInDrill => {
                (of_kind.has_writable || !of_kind.has_refused)
                    && !self.refused_shapes.contains(&candidate.shape)
            }
            // It was not in the sample, which had every shape of its kind.
            None => !of_kind.has_refused,
        }
    }
}
