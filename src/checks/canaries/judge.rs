//! What can be wrong with a canary, and the check's result.

use std::collections::BTreeSet;

use serde_json::Value;

use super::fields::differences;
use super::ledger::{Canary, FirstCanary};
use super::manifest::{CHANGES_ANNOTATION, Manifest};
use super::progress::Sign;
use crate::checks::{listed_result, not_checked};
use crate::cluster::ApiError;
use crate::common::cause;
use crate::common::text::{join_first, truncate, truncate_to};
use crate::journal::{Event, Verdict};

pub const ID: &str = "canaries-survive";

#[derive(Debug, Clone)]
pub enum Problem {
    Lost,
    KindNotServed,
    MadeAnew,
    LostChange,
    LostFields(Vec<String>),
    Unreadable(ApiError),
    Unwritable(ApiError),
    Undeletable(ApiError),
    Unmakeable(ApiError),
    Unfinished(Sign),
    /// With the finalizers that hold it.
    StillThere(String),
}

impl Problem {
    pub fn error(&self) -> Option<&ApiError> {
        match self {
            Self::Unreadable(error)
            | Self::Unwritable(error)
            | Self::Undeletable(error)
            | Self::Unmakeable(error) => Some(error),
            _ => None,
        }
    }

    pub fn may_pass_by_itself(&self) -> bool {
        matches!(self, Self::Unfinished(_) | Self::StillThere(_))
            || self.error().is_some_and(|error| error.is_transient() || error.is_conflict())
    }

    /// Whether it says nothing of the cluster.
    pub fn is_on_our_side(&self) -> bool {
        self.error().is_some_and(|error| {
            matches!(error, ApiError::Local(_))
                || matches!(error.code(), Some(401 | 429))
                || error.code() == Some(403) && error.to_string().contains(" resource \"")
        })
    }

    pub fn describe(&self) -> String {
        let words = |error: &ApiError| truncate_to(&cause::condense(&error.to_string()), 400);
        match self {
            Self::Lost => "is lost".to_owned(),
            Self::KindNotServed => "is lost, as its kind is no longer served".to_owned(),
            Self::MadeAnew => "was deleted and made anew".to_owned(),
            Self::LostChange => "has lost a change that was acknowledged".to_owned(),
            Self::LostFields(paths) => {
                format!("no longer has what was sent in {}", join_first(paths, 3, ", "))
            }
            Self::Unreadable(error) => format!("can no longer be read: {}", words(error)),
            Self::Unwritable(error) => format!("can no longer be written: {}", words(error)),
            Self::Undeletable(error) => format!("cannot be deleted: {}", words(error)),
            Self::Unmakeable(error) => format!("cannot be made: {}", words(error)),
            Self::Unfinished(sign) => sign.to_string(),
            Self::StillThere(finalizers) => {
                format!("was deleted and is still there, with the finalizers {finalizers}")
            }
        }
    }
}

/// Whether `live` is still the object that was acknowledged.
pub fn inspect(
    manifest: &Manifest,
    first: Option<&FirstCanary>,
    canary: &Canary,
    live: Option<&Value>,
) -> Option<Problem> {
    let Some(live) = live.filter(|live| live["metadata"]["deletionTimestamp"].is_null()) else {
        return Some(Problem::Lost);
    };
    if live["metadata"]["uid"] != canary.uid {
        return Some(Problem::MadeAnew);
    }
    let changes = live["metadata"]["annotations"][CHANGES_ANNOTATION].as_str();
    if changes.and_then(|count| count.parse().ok()).unwrap_or(0) < canary.changes {
        return Some(Problem::LostChange);
    }
    let is_expected = |path: &String| {
        !canary.altered.contains(path) && !first.is_some_and(|first| first.volatile.contains(path))
    };
    let differing = differences(&manifest.copy_named(&canary.name), live).into_iter();
    let paths = Vec::from_iter(differing.map(|field| field.path).filter(is_expected));
    (!paths.is_empty()).then_some(Problem::LostFields(paths))
}

/// What one stop has found, as sentences.
#[derive(Default)]
pub struct Findings {
    pub failures: Vec<String>,
    pub doubts: Vec<String>,
    pub unchecked: BTreeSet<String>,
    pub notes: Vec<String>,
    pub judged: usize,
    pub acknowledged: u64,
}

impl Findings {
    pub fn into_events(self) -> Vec<Event> {
        let Self { failures, doubts, judged, acknowledged, .. } = &self;
        let (result, message) = if !failures.is_empty() {
            (Verdict::Fail, join_first(failures, 6, "; "))
        } else if !doubts.is_empty() {
            (Verdict::Inconclusive, join_first(doubts, 3, "; "))
        } else {
            (
                Verdict::Pass,
                format!("{judged} canaries are as they were sent, of {acknowledged} made so far"),
            )
        };
        let notes = self.notes.iter().take(5).map(|note| Event::Noted { message: truncate(note) });
        let unchecked = self.unchecked.iter().take(10).map(|what| not_checked(ID, what));
        notes.chain(unchecked).chain([Event::Checked(listed_result(ID, result, message))]).collect()
    }
}
