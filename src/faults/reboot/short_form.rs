//! `reboots:` in a drill file, which is short for one fault of this kind, named `reboot`.

use super::KIND;
use crate::faults::FaultLabels;
use crate::faults::labels::CheckLabel;

pub const SHORT_FORM_KEY: &str = "reboots";

/// The fault of that name has check IDs, JUnit names and random streams that pipelines rely on.
pub fn released_labels(name: &str) -> Option<FaultLabels> {
    (name == KIND.name).then(|| FaultLabels {
        noun: name.to_owned(),
        preposition: "of",
        stream_prefix: String::new(),
        proven: CheckLabel::new("rebootsProven", "[upheaval] A reboot is proven"),
        recovered: CheckLabel::new("nodesReturn", "[upheaval] Rebooted nodes come back"),
    })
}
