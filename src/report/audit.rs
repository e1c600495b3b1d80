//! What `upheaval audit` prints.

use quick_junit::TestSuite;
use serde_json::json;

use super::{junit, layout, layout::Text, words::count};
use crate::drill::{
    audit::{DaemonSet, Finding, Rules, findings},
    state::Verdict,
};

pub struct Audit<'a> {
    covered: Vec<&'a DaemonSet>,
    read: usize,
    pub findings: Vec<Finding>,
}

impl<'a> Audit<'a> {
    pub fn new(sets: &'a [DaemonSet], rules: &Rules) -> Self {
        let covered = sets.iter().filter(|set| rules.cover(set)).collect();
        Self { covered, read: sets.len(), findings: findings(sets, rules) }
    }

    pub fn audited(&self) -> usize {
        self.covered.len()
    }

    pub fn text(&self) -> String {
        let mut text = Text::default();
        for finding in &self.findings {
            text.paragraph(&format!("{}/{}", finding.namespace, finding.name));
            finding.message.split("; ").for_each(|part| text.note(part));
        }
        let (found, audited) =
            (count(self.findings.len(), "finding"), count(self.audited(), "DaemonSet"));
        let others = match self.read - self.audited() {
            0 => String::new(),
            others => format!(" ({others} more exempt or in other namespaces)"),
        };
        text.paragraph(&format!("{found} in {audited}{others}"));
        text.finish()
    }

    pub fn json(&self) -> String {
        layout::json(&json!({"audited": self.audited(), "findings": self.findings}))
    }

    pub fn junit(&self) -> String {
        let mut suite = TestSuite::new("DaemonSet update strategy");
        suite.add_test_cases(self.covered.iter().map(|set| {
            let (namespace, name) = (&set.metadata.namespace, &set.metadata.name);
            let title =
                format!("[upheaval] DaemonSet {namespace}/{name} uses an allowed update strategy");
            match self.findings.iter().find(|it| (&it.namespace, &it.name) == (namespace, name)) {
                Some(finding) => junit::case(&title, Verdict::Fail, &finding.to_string()),
                None => junit::case(&title, Verdict::Pass, ""),
            }
        }));
        junit::document("upheaval audit", [suite])
    }
}
