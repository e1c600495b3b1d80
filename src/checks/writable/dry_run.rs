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
/// However little patience there is, one or two failures may be bad luck.
const MIN_FAILURES: usize = 3;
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

/// An object's failures in a row. A network that loses requests does not keep one up for long.
#[derive(Clone, Copy)]
struct FailureStreak {
    since: Instant,
    count: usize,
}

impl FailureStreak {
    fn after(earlier: Option<Self>, answer: &Answer) -> Option<Self> {
        let Self { since, count } = earlier.unwrap_or(Self { since: Instant::now(), count: 0 });
        matches!(answer, Answer::Refused(Refusal::Failure, _))
            .then_some(Self { since, count: count + 1 })
    }

    fn has_lasted(self, patience: Duration) -> bool {
        self.count >= MIN_FAILURES && self.since.elapsed() >= patience
    }
}

/// The latest refusal of each kind, and how many there have been in a row. Rights often differ between
/// the drill's namespaces and others.
type Misses = Mutex<BTreeMap<(Arc<str>, Priority), (usize, Answer)>>;

pub struct DryRunner<'a>(pub &'a ClusterScan<'a>);

impl DryRunner<'_> {
    /// Asks again for `patience` where the answer may change by itself, and as long again for a failure
    /// that began late. Returns one answer for each.
    pub async fn ask_all(&self, candidates: &[Candidate], patience: Duration) -> Vec<Answer> {
        let mut answers = vec![Answer::NotAsked; candidates.len()];
        let mut streaks = vec![None; candidates.len()];
        let is_doubtful =
            |streak: Option<FailureStreak>| streak.is_some_and(|it| !it.has_lasted(patience));
        let mut first_pass_ended = None;
        for passes in 1.. {
            self.ask_again(candidates, &mut answers).await;
            let waited = first_pass_ended.get_or_insert_with(Instant::now).elapsed();
            for (streak, answer) in streaks.iter_mut().zip(&answers) {
                *streak = FailureStreak::after(*streak, answer);
            }
            let goes_on = if waited < patience {
                answers.iter().any(Answer::may_pass_by_itself)
            } else {
                (waited < 2 * patience || passes < MIN_FAILURES)
                    && streaks.iter().copied().any(is_doubtful)
            };
            if !goes_on {
                break;
            }
            sleep(PAUSE).await;
        }
        let settle = |(answer, streak)| if is_doubtful(streak) { Answer::NotAsked } else { answer };
        answers.into_iter().zip(streaks).map(settle).collect()
    }

    async fn ask_again(&self, candidates: &[Candidate], answers: &mut [Answer]) {
        let misses = Misses::default();
        let began = Instant::now();
        let open = candidates.iter().zip(answers).filter(|(_, answer)| answer.may_pass_by_itself());
        let questions = open.map(async |(candidate, answer)| {
            if began.elapsed() < PASS_LIMIT {
                *answer = self.ask_unless_hopeless(candidate, &misses).await;
            }
        });
        stream::iter(Vec::from_iter(questions)).buffered(REQUESTS_AT_ONCE).count().await;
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
