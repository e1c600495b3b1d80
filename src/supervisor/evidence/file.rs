//! One file of evidence. It is made only of what has been redacted.

use crate::common::redact::RedactedObject;
use crate::common::text::truncate_to;

const MAX_CHARACTERS: usize = 64 << 10;

pub struct EvidenceFile {
    pub name: String,
    pub text: String,
}

impl EvidenceFile {
    pub fn new(name: String, text: &str) -> Self {
        Self { name, text: truncate_to(text, MAX_CHARACTERS) }
    }

    pub fn from_object(object: &RedactedObject) -> Self {
        let json = object.as_json();
        let parts = [&json["kind"], &json["metadata"]["namespace"], &json["metadata"]["name"]];
        let name = safe_file_name(&parts.map(|part| part.as_str().unwrap_or_default()));
        Self::new(name + ".yaml", &serde_saphyr::to_string(object).unwrap_or_default())
    }
}

/// Names from the cluster, as part of a file's name.
pub fn safe_file_name(parts: &[&str]) -> String {
    let safe = |c: char| if c.is_ascii_alphanumeric() || c == '-' { c } else { '_' };
    let parts = parts.iter().filter(|part| !part.is_empty());
    Vec::from_iter(parts.map(|part| String::from_iter(part.chars().take(64).map(safe)))).join(".")
}
