//! The few of a real server's rules that a client could break by accident.

use serde_json::Value;

use super::selector::is_valid_label;
use super::status_error::{StatusError, reject};
use crate::sim::json::{ObjectJsonExt, images};
use crate::sim::kinds::Kind;

pub fn validate_object(kind: Kind, object: &Value) -> Result<(), StatusError> {
    let name = object.name();
    let metadata = &object["metadata"];
    let size = |map: &Value| {
        map.fields().map(|(key, value)| key.len() + value.text().len()).sum::<usize>()
    };
    let in_name = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit() || matches!(c, '-' | '.');
    let subdomain = name.len() <= 253 && name.chars().all(in_name) && !name.ends_with(['-', '.']);
    let label =
        |value: &Value| value.as_str().is_some_and(|text| text.len() <= 63 && is_valid_label(text));
    let pod = if kind == Kind::Pod { &object["spec"] } else { &object["spec"]["template"]["spec"] };

    let problem = if name.is_empty() || kind != Kind::Event && !subdomain {
        "metadata.name: must be a lowercase RFC 1123 subdomain"
    } else if !metadata["labels"].fields().all(|(_, value)| label(value)) {
        "metadata.labels: a value must be at most 63 letters, digits, '-', '_' or '.'"
    } else if size(&metadata["annotations"]) > 256 << 10 {
        "metadata.annotations: Too long"
    } else if size(&object["data"]) > 1 << 20 {
        "data: Too long"
    } else if images(pod).any(|(name, image)| name.is_empty() || image.is_empty()) {
        "a container needs a name and an image"
    } else {
        return Ok(());
    };
    reject(422, format!("{kind:?} {name:?} is invalid: {problem}"))
}
