//! Evaluates the user's costly expressions on other threads, so that the drill never waits for one.

use std::sync::Arc;
use std::time::{Duration, Instant};

use tokio::task::{JoinSet, spawn_blocking};
use tokio::time::sleep;
use tokio_util::sync::CancellationToken;

use super::session::Session;
use crate::cluster::snapshot::Snapshot;
use crate::drill::Drill;
use crate::journal::deadline::API_OUTAGE_GRACE;
use crate::targets::Target;
use crate::targets::track::{Question, Queue, Tracker, has_keyed_hashes};

/// How long answers are gathered before the drill hears of them. No answer depends on this.
const BATCH_TIME: Duration = Duration::from_millis(20);
/// Finding the questions takes a look at every object, which is not worth doing at every change.
const LOOK_SPACING: Duration = Duration::from_millis(10);
const KEY_RETRY_LIMIT: Duration = Duration::from_secs(12);

type Questions = std::vec::IntoIter<(Question, u64)>;

/// Answers the first few, and returns the rest. Dropping the future ends the evaluation.
async fn evaluate_batch(mut questions: Questions) -> Questions {
    let cancelled = CancellationToken::new();
    let _cancel_on_drop = cancelled.clone().drop_guard();
    let batch = spawn_blocking(move || {
        let began = Instant::now();
        for (question, budget) in questions.by_ref() {
            question.evaluate_and_cache(budget, &cancelled);
            if began.elapsed() >= BATCH_TIME {
                break;
            }
        }
        questions
    });
    batch.await.unwrap_or_default()
}

/// For the preflight, which has no rollback to delay.
pub async fn evaluate_all(drill: &Drill, snapshot: &Snapshot) {
    let Some(tracker) = drill.target.as_deref().and_then(Target::tracker) else { return };
    for queue in Queue::ALL {
        let mut questions = tracker.pending_evaluations(snapshot, queue).into_iter();
        // One expression that is over its budget refuses the drill, and hundreds would take minutes.
        while !questions.as_slice().is_empty() && !tracker.is_over_budget(snapshot) {
            questions = evaluate_batch(questions).await;
        }
    }
}

async fn keep_evaluating(session: Arc<Session>, tracker: Tracker, queue: Queue) {
    loop {
        let changed = session.next_change();
        let open = session.read(|state| tracker.pending_evaluations(&state.snapshot, queue));
        if open.is_empty() {
            changed.await;
            sleep(LOOK_SPACING).await;
            continue;
        }
        let mut questions = open.into_iter();
        while !questions.as_slice().is_empty() {
            questions = evaluate_batch(questions).await;
            session.update(|_| ());
        }
        session.read(|state| tracker.forget_deleted_objects(&state.snapshot));
    }
}

/// If the cluster cannot keep a key, this process uses one of its own.
async fn give_tracker_hash_key(session: Arc<Session>, tracker: Tracker, limit: Duration) {
    let key = session.context.hash_key(&session.api, limit).await;
    session.update(|_| tracker.set_hash_key(key.ok()));
}

/// Starts the tasks. It waits for the key only between rounds, when no rollback can be due.
pub async fn spawn_evaluators(session: &Arc<Session>, tasks: &mut JoinSet<()>) {
    let tracker = session.drill().target.as_deref().and_then(Target::tracker);
    let Some(tracker) = tracker.filter(|tracker| tracker.has_expressions()) else { return };
    for queue in Queue::ALL {
        tasks.spawn(keep_evaluating(session.clone(), tracker.clone(), queue));
    }
    let (is_in_round, needs_key) = session.read(|state| match state.run().current_round() {
        Some(round) => (true, has_keyed_hashes(&round.plan)),
        None => (false, tracker.needs_hash_key(&state.snapshot)),
    });
    if needs_key && is_in_round {
        tasks.spawn(give_tracker_hash_key(session.clone(), tracker.clone(), API_OUTAGE_GRACE));
    } else if needs_key {
        give_tracker_hash_key(session.clone(), tracker.clone(), KEY_RETRY_LIMIT).await;
    }
}
