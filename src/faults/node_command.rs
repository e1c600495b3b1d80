//! The user's own programs for a fault, with placeholders for the node and the mode.

use serde::Deserializer;
use serde_json::{Value, json};

use crate::cluster::effect::FaultProgramRole;
use crate::config::{
    CommandValueType, Field, KeyError, ValueType, WordsVisitor, closest_spelling, is_word,
    text_schema,
};

pub const EXAMPLE: &str = "list the program and each argument, like [my-bmc, reset, \"{node}\"]";

/// The three programs of a fault that has to be healed.
#[derive(Clone, Copy)]
pub struct FaultPrograms<'a> {
    pub inject: &'a [String],
    pub proof: &'a [String],
    pub heal: &'a [String],
}

impl<'a> FaultPrograms<'a> {
    /// Each with its key.
    pub fn commands_by_key(self) -> [(&'static str, &'a [String]); 3] {
        [("inject", self.inject), ("proof", self.proof), ("heal", self.heal)]
    }

    pub fn arguments(self, role: FaultProgramRole, node: &str) -> Vec<String> {
        let template = match role {
            FaultProgramRole::Inject => self.inject,
            FaultProgramRole::Proof => self.proof,
            FaultProgramRole::Heal => self.heal,
            FaultProgramRole::Reboot { .. } | FaultProgramRole::EtcdLeader => &[],
        };
        template.iter().map(|word| word.replace("{node}", node)).collect()
    }
}

pub struct NodeCommandValueType;

impl ValueType for NodeCommandValueType {
    type Value = Vec<String>;

    fn read<'de, D: Deserializer<'de>>(from: D) -> Result<Self::Value, D::Error> {
        from.deserialize_any(WordsVisitor { example: EXAMPLE })
    }

    fn to_stored_json(words: &Self::Value) -> Value {
        CommandValueType::to_stored_json(words)
    }

    fn schema() -> Value {
        json!({"type": "array", "items": text_schema(), "contains": {"type": "string", "pattern": r"\{node\}"}})
    }
}

/// `placeholders` are the names that are filled in.
pub fn check_placeholders(
    words: &[String],
    list: &Field,
    placeholders: &[&str],
) -> Result<(), KeyError> {
    for (word, item) in words.iter().zip(list.items().unwrap_or_default()) {
        if word.contains('\0') {
            return Err(item.refuse("no program can be given a NUL character", "remove it"));
        }
        if let Some(name) = find_bad_placeholder(word, placeholders) {
            let fix = match closest_spelling(name.trim(), placeholders.iter().copied()) {
                Some(meant) => format!("did you mean `{{{meant}}}`, with nothing else around it?"),
                None => format!("only {{{}}} can be filled in", placeholders.join("} and {")),
            };
            return Err(item.refuse(format!("unknown placeholder around `{name}`"), fix));
        }
    }
    if words.first().is_none_or(|program| program.trim().is_empty()) {
        return Err(list.refuse("no program is named", EXAMPLE));
    }
    Ok(())
}

/// The inside of braces that look meant as a placeholder but would not be filled in as meant.
/// JSON, a shell's `${NAME}` and curl's `%{name}` are left alone.
fn find_bad_placeholder<'a>(word: &'a str, placeholders: &[&str]) -> Option<&'a str> {
    let pieces = || word.split('{');
    pieces().zip(pieces().skip(1)).enumerate().find_map(|(i, (before, after))| {
        let (name, rest) = after.split_once('}')?;
        let stray = if placeholders.contains(&name) {
            before.ends_with('$') || (i > 0 && before.is_empty() && rest.starts_with('}'))
        } else {
            let is_name = name.starts_with(char::is_alphabetic) && is_word(name, "-_", 63);
            placeholders.contains(&name.trim()) || (is_name && !before.ends_with(['$', '%']))
        };
        stray.then_some(name)
    })
}
