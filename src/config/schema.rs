//! The drill file's JSON Schema, for editors.

use serde_json::{Map, Value, json};

use super::{
    keys::{self, Absent, Key, Shape},
    values::SWITCH_WORDS,
};

const DURATION: &str = r"(0|([0-9]+(\.[0-9]+)?\s*([A-LN-Za-zµ]|[A-Za-zµ]{2,})\s*)+)";

/// Accepts every spelling that `load` does. Rules that span keys are left to `load`.
pub fn schema() -> Value {
    let mut schema = section(keys::DRILL);
    schema["$schema"] = json!("http://json-schema.org/draft-07/schema#");
    schema["title"] = json!("upheaval drill");
    schema["description"] =
        json!("An upgrade, with the reboots and the rollback to put it through.");
    schema["properties"]["cluster"]["minProperties"] = json!(1);
    schema["properties"]["upgrade"]["not"] = json!({"required": ["to", "workloads"]});
    schema["properties"]["reboots"]["not"] = json!({"required": ["command", "image"]});
    schema
}

fn section(keys: &[Key]) -> Value {
    let properties: Map<_, _> = keys.iter().map(|key| (key.name.into(), property(key))).collect();
    let required = keys.iter().filter(|key| matches!(key.absent, Absent::Refused));
    json!({
        "type": "object",
        "properties": properties,
        "required": required.map(|key| key.name).collect::<Vec<_>>(),
        "additionalProperties": false,
    })
}

fn property(key: &Key) -> Value {
    let mut schema = of(&key.shape);
    schema["description"] = json!(key.about);
    if let Absent::Default(text) = key.absent {
        schema["default"] = serde_json::from_str(text).unwrap_or_else(|_| json!(text));
    }
    schema
}

fn of(shape: &Shape) -> Value {
    match shape {
        Shape::Text => json!({"type": ["string", "number", "boolean"]}),
        Shape::Name => any([
            matching("[A-Za-z0-9]([A-Za-z0-9._-]{0,61}[A-Za-z0-9])?"),
            json!({"type": ["number", "boolean"]}),
        ]),
        Shape::Variable => matching("[A-Za-z_][A-Za-z0-9_]*"),
        Shape::Switch => any([json!({"type": "boolean"}), in_any_case(&SWITCH_WORDS)]),
        Shape::Whole { min, max } => whole(*min, *max),
        Shape::Times => any([whole(1, u32::MAX.into()), choice(&["forever"])]),
        Shape::Duration => any([matching(DURATION), json!({"const": 0})]),
        Shape::Range => {
            any([matching(&format!(r"{DURATION}(\s*\.\.\s*{DURATION})?")), json!({"const": 0})])
        }
        Shape::TimeOfDay => matching("(([01]?[0-9]|2[0-3]):[0-5][0-9]|24:00)(:00)?"),
        Shape::Choice(names) => choice(names),
        Shape::Audit => {
            any([choice(&keys::AUDIT_MODES), json!({"const": false}), in_any_case(&["false"])])
        }
        Shape::Release => matching(r"[vV]?[0-9]+\.[0-9]+\.[0-9]+([-+]\S+)?|[^\s,]+[/:@][^\s,]+"),
        Shape::RollbackPoint => any([
            json!({"type": "integer", "minimum": 1, "maximum": 100}),
            matching(r"(100|[1-9][0-9]?)(\.0)?\s*%?"),
            choice(&["random", "sweep"]),
            section(keys::AT_OPERATOR),
        ]),
        Shape::Images => {
            json!({"type": "object", "minProperties": 1, "additionalProperties": of(&Shape::Text)})
        }
        Shape::Command => json!({
            "type": "array",
            "items": of(&Shape::Text),
            "contains": {"type": "string", "pattern": r"\{node\}"},
        }),
        Shape::OneOrMore(item) => any([of(item), json!({"type": "array", "items": of(item)})]),
        Shape::Section(keys) => section(keys),
        Shape::Sections(keys) => json!({"type": "array", "items": section(keys)}),
    }
}

fn any<const N: usize>(schemas: [Value; N]) -> Value {
    json!({"anyOf": Vec::from(schemas)})
}

fn matching(pattern: &str) -> Value {
    json!({"type": "string", "pattern": format!(r"^\s*({pattern})\s*$")})
}

fn whole(min: u64, max: u64) -> Value {
    any([
        json!({"type": "integer", "minimum": min, "maximum": max}),
        matching(r"(0|[1-9][0-9]*)(\.0)?"),
    ])
}

/// The `enum` is what editors offer as completions.
fn choice(names: &[&str]) -> Value {
    any([json!({"enum": names}), in_any_case(names)])
}

fn in_any_case(names: &[&str]) -> Value {
    let either = |c: char| format!("[{}{}]", c.to_ascii_lowercase(), c.to_ascii_uppercase());
    let words: Vec<String> = names.iter().map(|name| name.chars().map(either).collect()).collect();
    matching(&words.join("|"))
}
