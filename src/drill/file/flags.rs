//! The flags of `openshift-tests run-upgrade`, written over the drill file's keys.

use crate::config::{
    Field, InvalidValue, KeyError, ValueOrigin, YamlNode, YamlValue, invalid, invalid_text,
    parse_choice, parse_percent,
};
use crate::faults::reboot;

const TO_IMAGE: ValueOrigin = ValueOrigin::Flag("--to-image");
const OPTIONS: ValueOrigin = ValueOrigin::Flag("--options");
const REBOOT_MODE: [&str; 2] = ["reboots", "mode"];

#[derive(Debug, Clone, Default)]
pub struct FlagOverrides {
    pub seed: Option<u64>,
    /// As typed: `A[,B]`.
    pub to_image: Option<String>,
    /// As typed: `KEY=VALUE[,KEY=VALUE]`.
    pub options: Option<String>,
    /// Gives a drill without `lab` the default one.
    pub lab: bool,
}

impl FlagOverrides {
    pub(super) fn to_minimal_drill_yaml(&self) -> Result<YamlNode, KeyError> {
        if self.to_image.is_none() {
            let fix = "name a drill file (`upheaval init` writes one), give --to-image, or try --lab or --simulate";
            return Err(
                invalid("there is nothing to upgrade to", fix).at(ValueOrigin::Flag("run"), "")
            );
        }
        let mut root = YamlNode { value: YamlValue::Null, origin: TO_IMAGE };
        root.set(&["name"], YamlValue::Text("run-upgrade".into()), TO_IMAGE);
        Ok(root)
    }

    pub(super) fn apply_to_drill_yaml(&self, root: &mut YamlNode) -> Result<(), KeyError> {
        if let Some(seed) = self.seed {
            root.set(&["seed"], YamlValue::Text(seed.to_string()), ValueOrigin::Flag("--seed"));
        }
        match root.get("lab") {
            // With no keys, it asks for the default lab.
            Some(&YamlNode { value: YamlValue::Null, origin }) => {
                root.set(&["lab"], YamlValue::Map(Vec::new()), origin)
            }
            None if self.lab => {
                root.set(&["lab"], YamlValue::Map(Vec::new()), ValueOrigin::Flag("--lab"))
            }
            _ => {}
        }
        if let Some(targets) = &self.to_image {
            let hop =
                |text: &str| YamlNode { value: YamlValue::Text(text.into()), origin: TO_IMAGE };
            let hops = YamlValue::List(targets.split(',').map(hop).collect());
            root.set(&["upgrade", "to"], hops, TO_IMAGE);
            root.set(&["upgrade", "force"], YamlValue::Text("true".into()), TO_IMAGE);
        }
        let options = self.options.iter().flat_map(|text| text.split(',')).map(str::trim);
        let mut given = Vec::new();
        for text in options.filter(|text| !text.is_empty()) {
            let (path, value) = parse_option(text).map_err(|invalid| invalid.at(OPTIONS, ""))?;
            if given.contains(&path) {
                return Err(
                    invalid_text(text, "repeats an option", "keep one of them").at(OPTIONS, "")
                );
            }
            if path == REBOOT_MODE && lists_a_reboot(root) {
                let fix = "remove the option, and set `mode` on each";
                return Err(invalid("the drill lists reboots under `faults`", fix).at(OPTIONS, ""));
            }
            given.push(path);
            root.set(&path, YamlValue::Text(value), OPTIONS);
        }
        Ok(())
    }
}

/// The option would add a reboot of masters beside those.
fn lists_a_reboot(root: &YamlNode) -> bool {
    let entries = Field::root(root).get("faults").and_then(|list| list.items()).unwrap_or_default();
    let mut kinds = entries.iter().filter_map(|entry| entry.get("kind")?.read::<String>().ok());
    kinds.any(|kind| parse_choice(kind.trim(), &[reboot::KIND.name]).is_ok())
}

/// The key that an option sets, and its value.
fn parse_option(text: &str) -> Result<([&'static str; 2], String), InvalidValue> {
    let Some((key, value)) = text.split_once('=').filter(|(_, value)| !value.is_empty()) else {
        let fix = "write it like abort-at=50,disrupt-reboot=graceful";
        return Err(invalid_text(text, "is not KEY=VALUE", fix));
    };
    if parse_choice(key.trim(), &["abort-at", "disrupt-reboot"])? == "disrupt-reboot" {
        let mode = parse_choice(value.trim(), &["graceful", "force"])?;
        return Ok((REBOOT_MODE, mode.into()));
    }
    let value = match value.trim() {
        point if point.eq_ignore_ascii_case("random") => point.into(),
        "0" => "1".into(),
        point if point.starts_with(char::is_alphabetic) => {
            let fix = "give abort-at a number from 0 to 100, or random";
            return Err(invalid_text(point, "is not a percentage", fix));
        }
        point => parse_percent(point)?.to_string(),
    };
    Ok((["rollback", "at"], value))
}
