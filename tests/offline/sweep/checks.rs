//! The checks `consistency` and `restored`, in worlds that keep the API's promises.

use serde_json::{Value, json};

use super::case::{Blow, Case};
use super::evidence::{Evidence, Findings, items};

const IDS: [&str; 4] =
    ["writes-survive", "reads-are-fresh", "watches-are-complete", "state-is-restored"];

impl Case {
    pub fn add_checks(&mut self) {
        // A replica that passes for a fresh one is just what `consistency` is there to find.
        self.setup.faults.stale_reads = 0.0;
        let mut checks = vec![json!({"kind": "consistency"})];
        if self.mishap.is_none()
            && !self.pins_images
            && !self.incidents.iter().any(|(_, it)| matches!(it, Blow::Meddle))
        {
            self.setup.namespaces = vec!["default".to_owned()];
            checks.push(json!({"kind": "restored", "namespaces": ["default"]}));
        }
        self.drill["checks"] = checks.into();
    }
}

impl Evidence<'_> {
    /// Whether a check may have lost its record, or have been unable to look for minutes.
    pub fn may_have_blinded_a_check(&self) -> bool {
        let is_long = |it: &std::ops::Range<f64>| {
            (it.end - it.start).is_finite() && it.end - it.start > 100.0
        };
        self.case.drill["checks"].is_array()
            && (self.reigns.len() > 1 || self.unreadable.iter().any(is_long))
    }

    pub fn check_alarms(&self, report: &Value, found: &mut Findings) {
        let checks = items(&report["rounds"]).iter().flat_map(|round| items(&round["checks"]));
        for check in checks.filter(|it| IDS.iter().any(|id| it["id"] == *id)) {
            found.require("alarm", check["result"] != "fail", || check.to_string());
            found
                .count(format!("listed checks that were {}", check["result"].as_str().unwrap()), 1);
        }
    }
}
