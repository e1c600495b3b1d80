//! How a patch is named in the plan, the log and the reports. Any of its values may be a secret.

use serde_json::Value;

use super::paths::leaf_values;
use crate::common::text::{join_first, truncate_to};

/// The paths that the patch sets. Only a version number and an image are shown.
pub fn describe_new_values(merge: &Value) -> String {
    let label = |(path, value): (Vec<&str>, &Value)| {
        let key = path.last().map(|key| key.to_ascii_lowercase()).unwrap_or_default();
        let shown = match value.as_str() {
            _ if value.is_null() => "nothing".to_owned(),
            Some(text) if is_version_or_image(&key, text) => truncate_to(text, 60),
            _ => "(not shown)".to_owned(),
        };
        format!("{}={shown}", path.join("."))
    };
    join_first(leaf_values(merge).into_iter().map(label), 3, ", ")
}

fn is_version_or_image(key: &str, text: &str) -> bool {
    let is_number = |part: &str| part.len() <= 4 && part.parse::<u16>().is_ok();
    let in_a_name = |c: char| c.is_ascii_alphanumeric() || "./:-_".contains(c);
    let is_version = semver::Version::parse(text.trim_start_matches('v')).is_ok()
        || text.trim_start_matches('v').splitn(4, '.').all(is_number);
    let is_image = text.contains('/') && text.contains(':') && text.chars().all(in_a_name);
    (key.ends_with("version") || key == "tag") && is_version || key == "image" && is_image
}
