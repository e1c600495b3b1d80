//! Pieces of the drill file's JSON Schema. It accepts every spelling that parsing does.

use schemars::generate::SchemaSettings;
use schemars::transform::RecursiveTransform;
use schemars::{JsonSchema, Schema};
use serde_json::{Value, json};

/// The schema of a section, from its serde type.
pub fn schema_of<T: JsonSchema>() -> Value {
    let settings = SchemaSettings::draft07().with(|settings| {
        settings.inline_subschemas = true;
        settings.meta_schema = None;
        settings.transforms = vec![Box::new(RecursiveTransform(align_schema_with_parser))];
    });
    settings.into_generator().into_root_schema_for::<T>().to_value()
}

/// Makes a derived schema say what `Field` accepts: no null, no unknown key, and words in any case.
fn align_schema_with_parser(schema: &mut Schema) {
    let Some(schema) = schema.as_object_mut() else { return };
    schema.remove("title");
    schema.retain(|key, value| key != "default" || !(value.is_null() || *value == json!([])));
    if schema.contains_key("properties") {
        schema.insert("type".into(), json!("object"));
        schema.insert("additionalProperties".into(), json!(false));
    }
    let spellings = match (schema.get("type").and_then(Value::as_str), schema.get("enum")) {
        (Some("boolean"), None) if !schema.contains_key("const") => {
            json!([{"enum": [true, false]}, case_insensitive_schema(&SWITCH_WORDS)])
        }
        (Some("string"), Some(Value::Array(names))) => {
            choice_schema(&Vec::from_iter(names.iter().filter_map(Value::as_str)))["anyOf"].take()
        }
        _ => return,
    };
    schema.retain(|key, _| key != "type" && key != "enum");
    schema.insert("anyOf".into(), spellings);
}

/// Adds the keys of another type's schema to a section's.
pub fn merge_schema(section: &mut Value, more: Value) {
    for (key, schema) in more["properties"].as_object().into_iter().flatten() {
        section["properties"][key] = schema.clone();
    }
}

/// YAML reads some text as a number or a boolean.
pub fn text_schema() -> Value {
    json!({"type": ["string", "number", "boolean"]})
}

pub fn any_of<const N: usize>(schemas: [Value; N]) -> Value {
    json!({"anyOf": Vec::from(schemas)})
}

pub fn pattern_schema(pattern: &str) -> Value {
    json!({"type": "string", "pattern": format!(r"^\s*({pattern})\s*$")})
}

pub fn whole_number_schema(min: u64, max: u64) -> Value {
    let number = json!({"type": "integer", "minimum": min, "maximum": max});
    any_of([number, pattern_schema(r"(0|[1-9][0-9]*)(\.0)?")])
}

/// The `enum` is what editors offer as completions.
pub fn choice_schema(names: &[&str]) -> Value {
    any_of([json!({"enum": names}), case_insensitive_schema(names)])
}

fn case_insensitive_schema(names: &[&str]) -> Value {
    let either = |c: char| format!("[{}{}]", c.to_ascii_lowercase(), c.to_ascii_uppercase());
    let words: Vec<String> = names.iter().map(|name| name.chars().map(either).collect()).collect();
    pattern_schema(&words.join("|"))
}

pub const SWITCH_WORDS: [&str; 6] = ["true", "false", "yes", "no", "on", "off"];
