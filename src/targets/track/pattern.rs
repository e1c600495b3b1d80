//! The regular expressions of `matches`, and what each costs to compile and to use.

use regex_automata::meta::Regex;
use regex_syntax::hir::{Hir, HirKind};

/// The limit of the `regex` crate, which CEL's own `matches` has.
pub const MAX_PROGRAM_BYTES: usize = 10 << 20;
const COST_PER_BYTE: u64 = 512;
/// Folding the case of one large class takes milliseconds.
const COST_PER_FOLDED_BYTE: u64 = 64 << 10;

pub enum PatternError {
    Invalid(String),
    TooLarge,
}

#[derive(Debug)]
pub struct Matcher {
    pub regex: Regex,
    /// How many places in the pattern one character of a text may have to be tried at.
    match_positions: u64,
}

fn count_match_positions(syntax: &Hir) -> u64 {
    match syntax.kind() {
        HirKind::Empty | HirKind::Class(_) | HirKind::Look(_) => 1,
        HirKind::Literal(literal) => literal.0.len() as u64,
        HirKind::Capture(group) => count_match_positions(&group.sub),
        HirKind::Repetition(repeated) => {
            let copies = repeated.max.unwrap_or(repeated.min).max(1);
            count_match_positions(&repeated.sub).saturating_add(1).saturating_mul(copies.into())
        }
        HirKind::Concat(parts) | HirKind::Alternation(parts) => {
            parts.iter().map(count_match_positions).fold(0, u64::saturating_add)
        }
    }
}

impl Matcher {
    /// What it costs to parse this, which has to be known before that is tried.
    pub fn parse_cost(text: &str) -> u64 {
        let sets_flag_i = |group: &str| {
            group.chars().take_while(char::is_ascii_alphabetic).any(|flag| flag == 'i')
        };
        let folds_case = text.split("(?").skip(1).any(sets_flag_i);
        let per_byte = if folds_case { COST_PER_FOLDED_BYTE } else { COST_PER_BYTE };
        per_byte.saturating_mul(text.len() as u64)
    }

    pub fn compile(text: &str, max_bytes: usize) -> Result<Self, PatternError> {
        // The whole error would quote the pattern, which may come from the object.
        let syntax = regex_syntax::parse(text).map_err(|error| {
            PatternError::Invalid(match error {
                regex_syntax::Error::Parse(error) => error.kind().to_string(),
                regex_syntax::Error::Translate(error) => error.kind().to_string(),
                _ => "it cannot be parsed".to_owned(),
            })
        })?;
        // The lazy DFA is faster, and keeps megabytes for each pattern that nothing accounts for.
        let config = Regex::config()
            .nfa_size_limit(Some(max_bytes))
            .which_captures(regex_automata::nfa::thompson::WhichCaptures::Implicit)
            .hybrid(false)
            .onepass(false)
            .backtrack(false);
        let regex = Regex::builder().configure(config).build_from_hir(&syntax);
        Ok(Self {
            regex: regex.map_err(|_| PatternError::TooLarge)?,
            match_positions: count_match_positions(&syntax),
        })
    }

    pub fn bytes(&self) -> u64 {
        self.regex.memory_usage() as u64
    }

    pub fn match_cost(&self, text: &str) -> u64 {
        self.match_positions.saturating_mul(text.len() as u64 + 1) / 2
    }
}
