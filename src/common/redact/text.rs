//! Text that has had its secrets taken out.

use derive_more::{Debug, Deref, Display, Into};
use serde::{Deserialize, Deserializer, Serialize};

use super::{assignments, known_values, shapes};
use crate::common::text::{MAX_MESSAGE_CHARS, truncate_to};

pub(super) const MARK: &str = "[redacted]";
/// How far past its limit a text is searched, so that the cut does not halve a secret.
const LOOK_AHEAD_BYTES: usize = 4096;

/// Text that can be made only by redacting. Deserializing also cuts it to the length of a message.
#[derive(
    Clone, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Debug, Deref, Display, Into,
)]
#[debug("{_0:?}")]
#[deref(forward)]
#[serde(transparent)]
pub struct Redacted(String);

impl Redacted {
    pub fn new(text: impl AsRef<str>) -> Self {
        let text = text.as_ref();
        // All three search the original, so that one cannot hide the name by which another finds a value.
        let lowercase = text.to_ascii_lowercase();
        let mut secrets = known_values::find_known_secrets(text);
        secrets.extend(shapes::find_spans(text, &lowercase));
        secrets.extend(assignments::find_spans(text, &lowercase));
        secrets.retain(|secret| !secret.is_empty());
        secrets.sort_by_key(|secret| secret.start);

        let mut redacted = String::with_capacity(text.len());
        let mut hidden_until = None;
        for secret in secrets {
            let start = text.floor_char_boundary(secret.start);
            if hidden_until.is_none_or(|end| end < start) {
                redacted += &text[hidden_until.unwrap_or(0)..start];
                redacted += MARK;
            }
            hidden_until = hidden_until.max(Some(text.ceil_char_boundary(secret.end)));
        }
        redacted += &text[hidden_until.unwrap_or(0)..];
        Self(redacted)
    }

    /// The start of the text. Cutting it first could leave half of a secret, which nobody would recognize.
    pub fn shortened(text: impl AsRef<str>, characters: usize) -> Self {
        let text = text.as_ref();
        let searched = text.floor_char_boundary(4 * characters + LOOK_AHEAD_BYTES);
        Self(truncate_to(&Self::new(&text[..searched]), characters))
    }

    /// Cut to what one message may add to the journal.
    pub fn message(text: impl AsRef<str>) -> Self {
        Self::shortened(text, MAX_MESSAGE_CHARS)
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl<'de> Deserialize<'de> for Redacted {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        // Go writes an empty text as `null`.
        Ok(Option::<String>::deserialize(from)?.map(Self::message).unwrap_or_default())
    }
}

impl PartialEq<&str> for Redacted {
    fn eq(&self, other: &&str) -> bool {
        self.0 == *other
    }
}
