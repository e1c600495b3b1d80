//! What a program has printed, within fixed bounds.

use std::collections::VecDeque;
use std::sync::Arc;

use parking_lot::Mutex;

use crate::common::cause;
use crate::common::redact::Redacted;

/// How much of the end of a program's output is kept.
const MAX_TAIL_BYTES: usize = 64 << 10;
const LAST_WORDS_BYTES: usize = 300;
/// The limit on an answer that we parse, such as a chart's manifests.
const MAX_ANSWER_BYTES: usize = 64 << 20;

/// Clones share one buffer.
#[derive(Clone, Default)]
pub struct ProgramOutput(Arc<Mutex<Buffers>>);

#[derive(Default)]
struct Buffers {
    tail: VecDeque<u8>,
    total: usize,
    /// Standard output, where it is an answer. It may hold Secrets, so it stays out of the tail.
    answer: Option<Vec<u8>>,
}

impl ProgramOutput {
    pub fn keeping_stdout() -> Self {
        Self(Arc::new(Mutex::new(Buffers { answer: Some(Vec::new()), ..Buffers::default() })))
    }

    pub fn push(&self, bytes: &[u8], is_stdout: bool) {
        let Buffers { tail, total, answer } = &mut *self.0.lock();
        match answer.as_mut().filter(|_| is_stdout) {
            Some(answer) if answer.len() > MAX_ANSWER_BYTES => {}
            Some(answer) => answer.extend(bytes),
            None => {
                *total = total.saturating_add(bytes.len());
                tail.extend(bytes);
                tail.drain(..tail.len().saturating_sub(MAX_TAIL_BYTES));
            }
        }
    }

    pub fn bytes_printed(&self) -> usize {
        self.0.lock().total
    }

    /// It has not been redacted.
    pub fn take_stdout(&self) -> Result<Vec<u8>, String> {
        match self.0.lock().answer.take().unwrap_or_default() {
            answer if answer.len() > MAX_ANSWER_BYTES => Err("printed more than 64 MiB".to_owned()),
            answer => Ok(answer),
        }
    }

    /// The end of the output, redacted.
    pub fn tail(&self) -> Redacted {
        let Buffers { tail, total, .. } = &mut *self.0.lock();
        let is_cut = *total > tail.len();
        let text = String::from_utf8_lossy(tail.make_contiguous());
        let whole = if is_cut { drop_partial_first_line(&text) } else { &text };
        let mark = if is_cut { "[earlier output left out]\n" } else { "" };
        Redacted::new(format!("{mark}{whole}"))
    }

    /// For a message.
    pub fn last_lines(&self) -> String {
        cause::error_lines(&self.tail())
    }
}

/// A line without its start may hold a secret that can no longer be recognized. If it is all that there is,
/// only its last words are kept, where programs put the cause.
fn drop_partial_first_line(text: &str) -> &str {
    let (first, rest) = text.split_once(['\n', '\r']).unwrap_or((text, ""));
    if !rest.trim().is_empty() {
        return rest;
    }
    let end = &first[first.ceil_char_boundary(first.len().saturating_sub(LAST_WORDS_BYTES))..];
    end.split_once(' ').unwrap_or_default().1
}
