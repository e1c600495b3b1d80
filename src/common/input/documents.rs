//! YAML and JSON, parsed within limits.

use serde::de::DeserializeOwned;
use serde_saphyr::budget::BudgetBreach;
use serde_saphyr::{Budget, DuplicateKeyPolicy, Error, NonFiniteFloatPolicy, Options};

use crate::common::text::sanitize;

pub(super) const MIB: usize = 1 << 20;
const MAX_DEPTH: usize = 64;
const MAX_ALIASES: usize = 50_000;
const MAX_VALUES_FROM_ALIASES: usize = 100_000;
const MAX_TEXT_FROM_ALIASES: usize = 16 * MIB;
const LAYOUT_FIX: &str =
    "check the indentation (spaces, not tabs), quotes and brackets here and on the line before";

/// What a file is read as, which sets its limits and its dialect.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum FileKind {
    Drill,
    Kubeconfig,
    Dump,
    /// What Helm has rendered.
    Manifest,
}

impl FileKind {
    pub(super) fn max_bytes(self) -> usize {
        match self {
            Self::Drill => MIB,
            Self::Kubeconfig => 32 * MIB,
            Self::Dump => 256 * MIB,
            Self::Manifest => 64 * MIB,
        }
    }

    fn max_values(self) -> usize {
        match self {
            Self::Drill => 100_000,
            Self::Kubeconfig => 1_000_000,
            Self::Dump | Self::Manifest => 10_000_000,
        }
    }

    /// The limit on text once aliases are expanded. Escapes can grow the text, but never double it.
    fn max_expanded_bytes(self, file_bytes: usize) -> usize {
        (2 * self.max_bytes()).min(2 * file_bytes + MAX_TEXT_FROM_ALIASES)
    }

    fn parser_options(self, file_bytes: usize) -> Options {
        let mut budget = Budget::default();
        budget.max_depth = MAX_DEPTH;
        budget.max_anchors = MAX_ALIASES;
        budget.max_aliases = MAX_ALIASES;
        budget.max_merge_keys = MAX_ALIASES;
        budget.max_nodes = self.max_values();
        budget.max_documents = self.max_values();
        budget.max_events = 4 * self.max_values();
        budget.max_total_scalar_bytes = self.max_expanded_bytes(file_bytes);
        // One anchor used by every entry is ordinary; what aliases expand to is limited instead.
        budget.enforce_alias_anchor_ratio = false;

        let mut options = Options::default();
        options.budget = Some(budget);
        options.alias_limits.max_total_replayed_events = MAX_VALUES_FROM_ALIASES;
        options.emit_comments = false;
        options.with_snippet = false;
        options.non_finite_float_policy = NonFiniteFloatPolicy::AsString;
        options.reject_unsupported_tags = self == Self::Drill;
        // Helm and kubectl take the last of a repeated key, and many charts have one.
        options.duplicate_keys = match self {
            Self::Manifest => DuplicateKeyPolicy::LastWins,
            // Its reader has to tell a repeated label from two objects that were run together.
            Self::Dump => DuplicateKeyPolicy::PassThrough,
            Self::Drill | Self::Kubeconfig => DuplicateKeyPolicy::Error,
        };
        // kubectl and Helm read `yes` as true, and a chart's `defaultMode: 0755` as octal.
        options.strict_booleans = !matches!(self, Self::Kubeconfig | Self::Manifest);
        options.legacy_octal_numbers = self == Self::Manifest;
        options
    }
}

/// The message never quotes a value, which could be a credential.
#[derive(Debug, thiserror::Error)]
#[error("{line}:{column}: {cause}; {fix}")]
pub struct SyntaxError {
    pub line: u64,
    pub column: u64,
    pub cause: String,
    pub fix: &'static str,
}

/// Every document of `text` that is not empty.
pub fn parse_docs<T: DeserializeOwned>(text: &str, kind: FileKind) -> Result<Vec<T>, SyntaxError> {
    if kind == FileKind::Dump {
        refuse_too_many_values(text)?;
    }
    let options = kind.parser_options(text.len());
    serde_saphyr::from_multiple_with_options(text, options).map_err(|error| {
        let (line, column) = error.location().map_or((1, 1), |at| (at.line(), at.column()));
        let (cause, fix) = cause_and_fix(&error, kind, text.len());
        let fix = if fix == LAYOUT_FIX { paste_advice(text, line).unwrap_or(fix) } else { fix };
        SyntaxError { line, column, cause: sanitize(&cause), fix }
    })
}

pub(super) fn refuse_too_many_values(dump: &str) -> Result<(), SyntaxError> {
    let max = FileKind::Dump.max_values();
    if estimate_values(dump) <= max {
        return Ok(());
    }
    let cause = format!("the file appears to exceed the limit of {max} values");
    Err(SyntaxError { line: 1, column: 1, cause, fix: "save each kind to a file of its own" })
}

/// Counts values by their punctuation. The parser counts exactly, but takes seconds on a large dump.
pub fn estimate_values(text: &str) -> usize {
    let starts_value = |pair: &&[u8]| match pair {
        [b':', next] => b" \"[{\n".contains(next),
        _ => matches!(pair, [b',' | b'[' | b'{', _] | [b'-', b' '] | [_, b'\n']),
    };
    text.as_bytes().windows(2).filter(starts_value).count()
}

/// The fix for debris from copying off a web page. The parser may fail a few lines after it.
fn paste_advice(text: &str, line: u64) -> Option<&'static str> {
    let skipped = usize::try_from(line).ok()?.saturating_sub(3);
    text.lines().skip(skipped).take(3).find_map(|line| {
        if line.starts_with("```") {
            Some("remove the Markdown fence (the lines of backticks)")
        } else if line.trim_start().starts_with("//") {
            Some("remove the `//` comment, or start it with `#`")
        } else if line.contains('\u{a0}') {
            Some("replace the no-break spaces (U+00A0) here or just above with plain ones")
        } else {
            None
        }
    })
}

fn cause_and_fix(error: &Error, kind: FileKind, file_bytes: usize) -> (String, &'static str) {
    use BudgetBreach::{Aliases, Anchors, Depth, MergeKeys};
    let past_limit = |cause| (cause, "check that it is the right file");
    let too_deep = format!("nesting is deeper than the limit of {MAX_DEPTH} levels");
    match error.without_snippet() {
        Error::AliasError { error, .. } => cause_and_fix(error, kind, file_bytes),
        Error::DuplicateMappingKey { key, .. } => (
            format!("the key `{}` is repeated", key.as_deref().unwrap_or_default()),
            "keep one of them",
        ),
        Error::Budget { breach: Depth { .. }, .. } => past_limit(too_deep),
        // The scanner looks ahead over brackets, and meets its own limit first.
        Error::ExternalMessage { msg, .. } if msg.contains("recursion limit") => {
            past_limit(too_deep)
        }
        Error::Budget { breach: Aliases { .. } | Anchors { .. } | MergeKeys { .. }, .. } => {
            past_limit(format!(
                "anchors, aliases or merge keys are past the limit of {MAX_ALIASES}"
            ))
        }
        Error::Budget { .. } => {
            let (values, mib) = (kind.max_values(), kind.max_expanded_bytes(file_bytes) / MIB);
            let limit = format!("{values} values or {mib} MiB");
            past_limit(format!("with its aliases expanded, the file is past the limit of {limit}"))
        }
        Error::AliasReplayLimitExceeded { .. } | Error::AliasReplayStackDepthExceeded { .. } => {
            past_limit(format!("aliases expand past the limit of {MAX_VALUES_FROM_ALIASES} values"))
        }
        Error::UnknownAnchor { .. } | Error::RecursiveReferencesRequireWeakTypes { .. } => (
            "this alias names no anchor that ends before it".into(),
            "put text that starts with `*` in quotes",
        ),
        Error::UnsupportedTag { .. } => {
            ("YAML reads this as a tag".into(), "put text that starts with `!` in quotes")
        }
        Error::ExternalMessage { msg, .. } => {
            (format!("not valid YAML or JSON: {msg}"), LAYOUT_FIX)
        }
        Error::SerdeMissingField { field, .. } => (format!("`{field}` is missing"), "add it"),
        Error::Unexpected { expected, .. } => (format!("expected {expected}"), LAYOUT_FIX),
        _ => ("this value is not of the type that belongs here".into(), LAYOUT_FIX),
    }
}
