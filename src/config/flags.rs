//! The flags of `openshift-tests run-upgrade`, written over the drill file's keys.

use super::{
    error::{Origin, Problem, Slip, slip},
    tree::{Node, Value},
    values::{choice, percent, quoted},
};

const TO_IMAGE: Origin = Origin::Flag("--to-image");
const OPTIONS: Origin = Origin::Flag("--options");

#[derive(Debug, Clone, Default)]
pub struct Overrides {
    pub seed: Option<u64>,
    /// As typed: `A[,B]`.
    pub to_image: Option<String>,
    /// As typed: `KEY=VALUE[,KEY=VALUE]`.
    pub options: Option<String>,
}

impl Overrides {
    pub(super) fn stand_in_for_file(&self) -> Result<Node, Problem> {
        if self.to_image.is_none() {
            let fix = "name a drill file, or give --to-image";
            return Err(slip("there is nothing to upgrade to", fix).at(Origin::Flag("run"), ""));
        }
        let mut root = Node { value: Value::Null, origin: TO_IMAGE };
        root.set(&["name"], Value::Text("run-upgrade".into()), TO_IMAGE);
        Ok(root)
    }

    pub(super) fn apply(&self, root: &mut Node) -> Result<(), Problem> {
        if let Some(seed) = self.seed {
            root.set(&["seed"], Value::Text(seed.to_string()), Origin::Flag("--seed"));
        }
        if let Some(targets) = &self.to_image {
            let hop = |text: &str| Node { value: Value::Text(text.into()), origin: TO_IMAGE };
            let hops = Value::List(targets.split(',').map(hop).collect());
            root.set(&["upgrade", "to"], hops, TO_IMAGE);
            root.set(&["upgrade", "force"], Value::Text("true".into()), TO_IMAGE);
        }
        let options = self.options.iter().flat_map(|text| text.split(',')).map(str::trim);
        let mut given = Vec::new();
        for text in options.filter(|text| !text.is_empty()) {
            let (path, value) = option(text).map_err(|slip| slip.at(OPTIONS, ""))?;
            if given.contains(&path) {
                let cause = format!("{} repeats an option", quoted(text));
                return Err(slip(cause, "keep one of them").at(OPTIONS, ""));
            }
            given.push(path);
            root.set(&path, Value::Text(value), OPTIONS);
        }
        Ok(())
    }
}

/// The key that an option sets, and its value.
fn option(text: &str) -> Result<([&'static str; 2], String), Slip> {
    const ROLLBACK_AT: [&str; 2] = ["rollback", "at"];
    const REBOOT_MODE: [&str; 2] = ["reboots", "mode"];
    const MODES: [&str; 2] = ["graceful", "force"];

    let Some((key, value)) = text.split_once('=').filter(|(_, value)| !value.is_empty()) else {
        let fix = "write it like abort-at=50,disrupt-reboot=graceful";
        return Err(slip(format!("{} is not KEY=VALUE", quoted(text)), fix));
    };
    let path = choice(key.trim(), ["abort-at", "disrupt-reboot"], [ROLLBACK_AT, REBOOT_MODE])?;
    let value = match value.trim() {
        mode if path == REBOOT_MODE => choice(mode, MODES, MODES)?.into(),
        point if point.eq_ignore_ascii_case("random") => point.into(),
        "0" => "1".into(),
        point if point.starts_with(char::is_alphabetic) => {
            let fix = "give abort-at a number from 0 to 100, or random";
            return Err(slip(format!("{} is not a percentage", quoted(point)), fix));
        }
        point => percent(point)?.to_string(),
    };
    Ok((path, value))
}
