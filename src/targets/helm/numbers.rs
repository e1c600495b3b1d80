//! Keeps the release's large whole numbers whole.
//!
//! Helm stores values as JSON, and reads every number back as a float. A template prints a float from a
//! million on with an exponent, so reusing `--set size=12345678` would render `1.2345678e+07`. A number from a
//! file of values was a float from the start, and must stay one.

use base64::Engine;
use base64::engine::general_purpose::STANDARD as BASE64;
use serde_json::Value;

use super::settings::escape_set_key;

const FIRST_WITH_EXPONENT: u64 = 1_000_000;
/// From here on, Helm may already have rounded the number that it shows us.
const FIRST_INEXACT: u64 = 1 << 53;

pub struct LargeNumber {
    /// As `--set` spells it.
    pub path: String,
    value: i64,
    /// `--set` on one item would drop the rest of its list.
    in_list: bool,
}

impl LargeNumber {
    /// The large numbers that both sets of values have at the same path.
    pub fn find_in_both(stored: &Value, merged: &Value) -> Vec<Self> {
        find_big_numbers("", false, stored, merged)
    }

    /// Whether this manifest has the number as Go prints a float.
    pub fn is_printed_as_float_in(&self, manifest: &str) -> bool {
        let printed = format!("{:e}", self.value as f64);
        let (digits, exponent) = printed.split_once('e').unwrap_or_default();
        let printed = format!("{digits}e+{exponent:0>2}");
        manifest.contains(&printed) || manifest.contains(&BASE64.encode(printed))
    }

    pub fn set_flag(&self) -> Option<String> {
        (!self.in_list && self.value.unsigned_abs() < FIRST_INEXACT)
            .then(|| format!("--set={}={}", self.path, self.value))
    }
}

fn find_big_numbers(path: &str, in_list: bool, stored: &Value, merged: &Value) -> Vec<LargeNumber> {
    let mut found = Vec::new();
    match stored {
        Value::Object(fields) => {
            let dot = if path.is_empty() { "" } else { "." };
            for (key, value) in fields {
                let path = format!("{path}{dot}{}", escape_set_key(key));
                found.extend(find_big_numbers(&path, in_list, value, &merged[key]));
            }
        }
        Value::Array(items) if stored == merged => {
            for (index, item) in items.iter().enumerate() {
                found.extend(find_big_numbers(&format!("{path}[{index}]"), true, item, item));
            }
        }
        Value::Number(number) if stored == merged => {
            let large = number.as_i64().filter(|value| value.unsigned_abs() >= FIRST_WITH_EXPONENT);
            found.extend(large.map(|value| LargeNumber { path: path.to_owned(), value, in_list }));
        }
        _ => {}
    }
    found
}
