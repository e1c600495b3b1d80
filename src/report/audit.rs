//! What `upheaval audit` prints.

use quick_junit::TestSuite;
use serde_json::json;

use super::layout::TextLayout;
use super::wording::pluralize;
use super::{junit, layout};
use crate::checks::audit::{AuditFinding, DaemonSet, audit_findings};
use crate::cluster::objects::Metadata;
use crate::journal::Verdict;
use crate::platforms::AuditScope;

pub struct AuditReport<'a> {
    audited: Vec<&'a DaemonSet>,
    /// How many DaemonSets were read, audited or not.
    total: usize,
    pub findings: Vec<AuditFinding>,
}

impl<'a> AuditReport<'a> {
    pub fn new(sets: &'a [DaemonSet], rules: &AuditScope) -> Self {
        let audited = sets.iter().filter(|set| set.is_audited(rules)).collect();
        Self { audited, total: sets.len(), findings: audit_findings(sets, rules) }
    }

    pub fn text(&self) -> String {
        let mut text = TextLayout::default();
        for finding in &self.findings {
            text.paragraph(&format!("{}/{}", finding.namespace, finding.name));
            finding.message.split("; ").for_each(|part| text.note(part));
        }
        let found = pluralize(self.findings.len(), "finding");
        let audited = pluralize(self.audited.len(), "DaemonSet");
        let others = match self.total - self.audited.len() {
            0 => String::new(),
            others => format!(" ({others} more exempt or in other namespaces)"),
        };
        text.paragraph(&format!("{found} in {audited}{others}"));
        text.finish()
    }

    pub fn json(&self) -> String {
        layout::json(&json!({"audited": self.audited.len(), "findings": self.findings}))
    }

    pub fn junit(&self) -> String {
        let mut suite = TestSuite::new("DaemonSet update strategy");
        suite.add_test_cases(self.audited.iter().map(|set| {
            let Metadata { namespace, name, .. } = &set.metadata;
            let title =
                format!("[upheaval] DaemonSet {namespace}/{name} uses an allowed update strategy");
            let mut findings = self.findings.iter();
            match findings.find(|found| found.namespace == *namespace && found.name == *name) {
                Some(finding) => junit::test_case(&title, Verdict::Fail, &finding.to_string()),
                None => junit::test_case(&title, Verdict::Pass, ""),
            }
        }));
        junit::xml_document("upheaval audit", [suite])
    }
}
