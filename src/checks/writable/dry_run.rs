//! Asks the API server whether objects can be written, and stores nothing.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use futures::{StreamExt, stream};
use parking_lot::Mutex;
use serde::de::IgnoredAny;
use serde_json::json;
use tokio::time::{Instant, sleep};

use super::refusal::Refusal;
use super::sample::{Candidate, Priority};
use crate::cluster::objects::MetadataOnly;
use crate::cluster::pace::REQUESTS_AT_ONCE;
use crate::cluster::scan::ClusterScan;
use crate::cluster::{ApiError, ApiResult, read};

/// It owns no field, so its apply removes none.
const MANAGER: &str = "upheaval-dry-run";
/// After this many denials, or calls without an answer, the rest of a kind is not asked.
const MAX_MISSES: usize = 3;
/// For one pass over the objects, on a slow API.
const PASS_LIMIT: Duration = Duration::from_secs(3 * 60);
/// A failure that may pass by itself is believed only when it comes this often in a row.
const FAILURES_TO_BELIEVE: usize = 3;
const PAUSE: Duration = Duration::from_secs(2);

#[derive(Debug, Clone)]
pub enum Answer {
    Writable,
    Refused(Refusal, ApiError),
    /// Its turn did not come.
    NotAsked,
}

impl Answer {
    fn may_pass_by_itself(&self) -> bool {
        matches!(self, Self::NotAsked | Self::Refused(Refusal::Failure | Refusal::Outage, _))
    }
}

/// The latest refusal of each kind, and how many there have been in a row. Rights often differ between
/// the drill's namespaces and others.
type Misses = Mutex<BTreeMap<(Arc<str>, Priority), (usize, Answer)>>;

pub struct DryRunner<'a>(pub &'a ClusterScan<'a>);

impl DryRunner<'_> {
    /// Asks again for up to `patience` where the answer may change by itself. Returns one answer for each.
    pub async fn ask_all(&self, candidates: &[Candidate], patience: Duration) -> Vec<Answer> {
        let mut answers = vec![Answer::NotAsked; candidates.len()];
        let mut failures_in_a_row = vec![0; candidates.len()];
        let mut until = None;
        let mut late_passes = 0;
        loop {
            let misses = Misses::default();
            let began = Instant::now();
            let open = candidates
                .iter()
                .zip(&mut answers)
                .filter(|(_, answer)| answer.may_pass_by_itself());
            let questions = open.map(async |(candidate, answer)| {
                if began.elapsed() < PASS_LIMIT {
                    *answer = self.ask_unless_hopeless(candidate, &misses).await;
                }
            });
            stream::iter(Vec::from_iter(questions)).buffered(REQUESTS_AT_ONCE).count().await;
            for (count, answer) in failures_in_a_row.iter_mut().zip(&answers) {
                let has_failed = matches!(answer, Answer::Refused(Refusal::Failure, _));
                *count = if has_failed { *count + 1 } else { 0 };
            }
            if Instant::now() >= *until.get_or_insert(Instant::now() + patience) {
                late_passes += 1;
            }
            let is_doubtful = |count: &usize| (1..FAILURES_TO_BELIEVE).contains(count);
            let is_done = match late_passes {
                0 => !answers.iter().any(Answer::may_pass_by_itself),
                FAILURES_TO_BELIEVE.. => true,
                _ => !failures_in_a_row.iter().any(is_doubtful),
            };
            if is_done {
                for (answer, count) in answers.iter_mut().zip(&failures_in_a_row) {
                    if is_doubtful(count) {
                        *answer = Answer::NotAsked;
                    }
                }
                return answers;
            }
            sleep(PAUSE).await;
        }
    }

    async fn ask_unless_hopeless(&self, candidate: &Candidate, misses: &Misses) -> Answer {
        let key = (candidate.group_kind.clone(), candidate.rank.0);
        match misses.lock().get(&key) {
            Some((MAX_MISSES.., denied @ Answer::Refused(Refusal::NoRight, _))) => {
                return denied.clone();
            }
            Some((MAX_MISSES.., _)) => return Answer::NotAsked,
            _ => {}
        }
        let answer = self.ask(candidate).await;
        let mut misses = misses.lock();
        let (count, latest) = misses.entry(key).or_insert((0, Answer::NotAsked));
        match &answer {
            Answer::Refused(Refusal::NoRight, _) | Answer::Refused(_, ApiError::NoAnswer(_)) => {
                *count += 1;
                *latest = answer.clone();
            }
            _ => *count = 0,
        }
        answer
    }

    async fn ask(&self, candidate: &Candidate) -> Answer {
        let Err(error) = self.send_empty_writes(candidate).await else { return Answer::Writable };
        let refusal = match Refusal::of(&error) {
            refusal @ (Refusal::Invalid | Refusal::Failure) => {
                match self.still_exists(candidate).await {
                    Ok(true) => refusal,
                    Ok(false) => Refusal::Race,
                    Err(_) => Refusal::Outage,
                }
            }
            refusal => refusal,
        };
        Answer::Refused(refusal, error)
    }

    async fn send_empty_writes(&self, candidate: &Candidate) -> ApiResult<()> {
        let Candidate { namespace, name, uid, .. } = candidate;
        let collection = (*candidate.collection).clone().within(namespace);
        // With the UID, an apply to an object that has just been deleted is a conflict, and no creation.
        let metadata = json!({"name": name, "uid": uid});
        let identity = json!({"apiVersion": collection.api_version(), "kind": collection.kind, "metadata": metadata});
        for request in [
            collection.merge_as(MANAGER, name, &json!({})),
            collection.apply_as(MANAGER, false, name, &identity),
        ] {
            self.0.pacer.wait_for_turn().await;
            self.0.api.call::<IgnoredAny>(request.into_dry_run()).await?;
        }
        Ok(())
    }

    async fn still_exists(&self, candidate: &Candidate) -> ApiResult<bool> {
        let object =
            (*candidate.collection).clone().within(&candidate.namespace).named(&candidate.name);
        self.0.pacer.wait_for_turn().await;
        let found = read::list_all::<MetadataOnly>(self.0.api, &object).await?;
        Ok(found.iter().any(|object| object.metadata.uid == candidate.uid))
    }
}
