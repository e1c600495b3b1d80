//! Keeps costly expressions off the drill's thread.
//!
//! An expression is first tried with a small budget, which nearly all stay within. One that needs more
//! becomes a `Question` for another thread. Its answer holds until a field that it reads changes.

use std::collections::HashMap;
use std::sync::{Arc, Weak};

use parking_lot::Mutex;
use serde_json::Value;
use tokio_util::sync::CancellationToken;

use super::expression::{Answer, EvalError, Expression};

/// About a tenth of a millisecond.
pub const QUICK_BUDGET: u64 = 16 << 10;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, strum::Display)]
#[strum(serialize_all = "lowercase")]
pub enum ExpressionKey {
    Updated,
    Healthy,
    Failed,
}

/// Each is worked through by a thread of its own, so that no answer waits behind less urgent ones.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Queue {
    /// `updated`, and `healthy` where progress waits for it.
    Updated,
    /// `healthy` and `failed` of the entries that count towards progress.
    CountedHealth,
    OtherHealth,
}

impl Queue {
    pub const ALL: [Self; 3] = [Self::Updated, Self::CountedHealth, Self::OtherHealth];

    pub fn for_question(question: &Question, is_counted: bool) -> Self {
        match question.key {
            _ if question.holds_progress_back => Self::Updated,
            ExpressionKey::Updated => Self::Updated,
            _ if is_counted => Self::CountedHealth,
            _ => Self::OtherHealth,
        }
    }
}

#[derive(Debug, Clone)]
struct CachedAnswer {
    /// A hash of the fields that it was worked out from.
    inputs: u64,
    /// Whether the object was `updated` then.
    was_updated: bool,
    answer: Answer,
}

type ByObject = HashMap<(String, ExpressionKey), CachedAnswer>;

/// An entry's latest costly answers, by the object's name. Its clones are the same store.
#[derive(Debug, Clone, Default)]
pub struct AnswerCache(Arc<Mutex<ByObject>>);

/// An expression that is yet to be evaluated on one state of an object.
#[derive(Debug, Clone)]
pub struct Question {
    pub key: ExpressionKey,
    /// An updated object is no progress until it has been seen healthy on its new version.
    pub holds_progress_back: bool,
    is_updated: bool,
    expression: Arc<Expression>,
    name: String,
    object: Weak<Value>,
    inputs: u64,
    answers: AnswerCache,
}

pub enum CacheLookup {
    Answered(Answer),
    /// With the answer for an earlier state of the object, if that was costly too.
    Open(Question, Option<Answer>),
}

impl AnswerCache {
    pub fn cached_or_run(
        &self,
        key: ExpressionKey,
        expression: &Arc<Expression>,
        name: &str,
        object: &Arc<Value>,
        is_updated: bool,
    ) -> CacheLookup {
        let slot = (name.to_owned(), key);
        let known = self.0.lock().get(&slot).cloned();
        if let Some(known) = &known
            && known.inputs == expression.hash_of_inputs(object)
        {
            self.0.lock().entry(slot).and_modify(|known| known.was_updated = is_updated);
            return CacheLookup::Answered(known.answer.clone());
        }
        match expression.evaluate_if_shallow(object, QUICK_BUDGET) {
            Err(EvalError::OverBudget) => {}
            answer => {
                self.0.lock().remove(&slot);
                return CacheLookup::Answered(answer);
            }
        }
        let was_progress = known
            .as_ref()
            .is_some_and(|known| known.was_updated && matches!(known.answer, Ok(true)));
        let question = Question {
            key,
            holds_progress_back: key == ExpressionKey::Healthy && is_updated && !was_progress,
            is_updated,
            expression: expression.clone(),
            name: slot.0,
            object: Arc::downgrade(object),
            inputs: expression.hash_of_inputs(object),
            answers: self.clone(),
        };
        CacheLookup::Open(question, known.map(|known| known.answer))
    }

    pub fn retain_objects(&self, exists: impl Fn(&str) -> bool) {
        self.0.lock().retain(|(name, _), _| exists(name));
    }
}

impl Question {
    pub fn is_answered(&self) -> bool {
        let answers = self.answers.0.lock();
        answers.get(&(self.name.clone(), self.key)).is_some_and(|known| known.inputs == self.inputs)
    }

    /// Blocks for as long as the budget lasts. It skips an object that has changed since.
    pub fn evaluate_and_cache(&self, budget: u64, cancelled: &CancellationToken) {
        let Some(object) = self.object.upgrade() else { return };
        let answer = self.expression.evaluate(&object, budget, cancelled);
        if !cancelled.is_cancelled() {
            let known = CachedAnswer { inputs: self.inputs, was_updated: self.is_updated, answer };
            self.answers.0.lock().insert((self.name.clone(), self.key), known);
        }
    }
}
