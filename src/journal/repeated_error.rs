//! An error that a program or the API gives again and again, and when trying again is of no use.

use std::sync::LazyLock;
use std::time::Duration;

use jiff::Timestamp;
use regex::Regex;

/// Helm gets its help on the second try, and that may fail once more before the cause is clear.
const MIN_REPEATS: u32 = 3;
/// For an error that only says that something is not there yet, such as a webhook's pod.
const PATIENCE_IF_PASSING: Duration = Duration::from_secs(5 * 60);
const PATIENCE: Duration = Duration::from_secs(25);
const PASSING: [&str; 22] = [
    "connection refused",
    "connection reset",
    "failed calling webhook",
    "no endpoints available",
    "unavailable",
    "unable to handle the request",
    "timed out",
    "timeout",
    "deadline exceeded",
    "in progress",
    "try again",
    "not ready",
    "being deleted",
    "being terminated",
    "exceeded quota",
    "too many requests",
    "leader changed",
    "no route to host",
    "unreachable",
    "no such host",
    "bad gateway",
    "was refused",
];
/// The API server's own validation, which no rollout or wait can change.
const INVALID: [&str; 2] = ["is invalid", "is immutable"];

/// Times, UIDs, addresses in memory, and the process ID in a line of klog.
static INCIDENTAL: LazyLock<Option<Regex>> = LazyLock::new(|| {
    let time = r"\d\d:\d\d:\d\d(\.\d+)?(\s+\d+ \S+\.go)?";
    Regex::new(&format!(r"{time}|0x[0-9a-f]+|[0-9a-f]{{8}}(-[0-9a-f]{{4,12}}){{4}}")).ok()
});

#[derive(Debug, Clone, PartialEq)]
pub struct RepeatedError {
    pub message: String,
    pub first: Timestamp,
    pub last: Timestamp,
    pub count: u32,
}

/// Sorted, since Helm and the API server list several errors in any order.
fn lasting_words(message: &str) -> Vec<String> {
    let lasting =
        INCIDENTAL.as_ref().map_or(message.into(), |parts| parts.replace_all(message, ""));
    let words = lasting.split(|letter: char| !letter.is_alphanumeric());
    let mut words = Vec::from_iter(words.filter(|word| !word.is_empty()).map(str::to_owned));
    words.sort();
    words
}

impl RepeatedError {
    /// Counts on from `earlier` if this is the same error, and starts anew if it is not.
    pub fn after(earlier: Option<Self>, message: &str, at: Timestamp) -> Self {
        let same =
            earlier.filter(|earlier| lasting_words(&earlier.message) == lasting_words(message));
        let (first, count) = same.map_or((at, 0), |same| (same.first, same.count));
        Self { message: message.to_owned(), first, last: at, count: count.saturating_add(1) }
    }

    pub fn is_invalid_request(&self) -> bool {
        INVALID.iter().any(|words| self.message.contains(words))
    }

    /// Whether it is final, given for how long it has repeated with nothing else to explain it.
    pub fn is_final(&self, unexplained_for: Duration) -> bool {
        let message = self.message.to_lowercase();
        let may_pass =
            !self.is_invalid_request() && PASSING.iter().any(|words| message.contains(words));
        self.count >= MIN_REPEATS
            && unexplained_for >= if may_pass { PATIENCE_IF_PASSING } else { PATIENCE }
    }
}
