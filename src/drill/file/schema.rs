//! The drill file's JSON Schema: the shared keys, and those of every target, fault and check.

use std::sync::LazyLock;

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};

use super::{checks, faults};
use crate::checks::CHECKS;
use crate::config::{
    As, DrillSettings, InvalidValue, choice_schema, invalid, merge_schema, parse_choice, quoted,
    schema_of, text_value,
};
use crate::targets::TARGETS;

/// What makes a document a drill file.
#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(super) struct DrillTypeMeta {
    /// The format of this file.
    #[serde(default, rename = "apiVersion", with = "As::<ApiVersion>")]
    _api_version: (),
    /// What this file describes.
    #[serde(default, rename = "kind", with = "As::<FileKindName>")]
    _kind: (),
}

const API_VERSION: &str = "upheaval/v1";

text_value!(ApiVersion: (), |text| require_exactly(text, API_VERSION), |_| API_VERSION, choice_schema(&[API_VERSION]));
text_value!(FileKindName: (), |text| require_exactly(text, "Drill"), |_| "Drill", choice_schema(&["Drill"]));

fn require_exactly(text: &str, expected: &str) -> Result<(), InvalidValue> {
    let cause = format!("this release reads `{expected}`, not {}", quoted(text));
    let fix = format!("check that this is a drill file, and write `{expected}`");
    parse_choice(text, &[expected]).map(drop).map_err(|_| invalid(cause, fix))
}

/// Rules that span keys are left to `load`.
pub static SCHEMA: LazyLock<Value> = LazyLock::new(|| {
    let mut root = schema_of::<DrillSettings>();
    merge_schema(&mut root, schema_of::<DrillTypeMeta>());
    for kind in CHECKS.iter().filter(|kind| !kind.is_listed) {
        merge_schema(&mut root, (kind.schema)());
    }
    root["properties"]["checks"] = checks::schema();
    merge_schema(&mut root, schema_of::<checks::SkippedChecks>());
    faults::add_to_schema(&mut root);
    let upgrade = &mut root["properties"]["upgrade"];
    TARGETS.iter().for_each(|kind| merge_schema(upgrade, (kind.schema)()));
    let keys = || TARGETS.iter().map(|kind| kind.key);
    let pairs = keys()
        .flat_map(|a| keys().filter(move |b| a < *b).map(move |b| json!({"required": [a, b]})));
    upgrade["not"] = json!({"anyOf": Vec::from_iter(pairs)});
    // --to-image can stand in for `upgrade`.
    root["required"] = json!(["name"]);
    root["not"] = json!({"required": ["upgrade", "duration"]});
    root["$schema"] = json!("http://json-schema.org/draft-07/schema#");
    root["title"] = json!("upheaval drill");
    root["description"] = json!("An upgrade, with the faults and the rollback to put it through.");
    root
});
