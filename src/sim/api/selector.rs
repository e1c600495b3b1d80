//! Which objects a list or a watch is about.

use super::call::Call;
use super::status_error::{StatusError, reject};
use super::store::ObjectVersion;
use crate::sim::kinds::Kind;

enum SelectorOp {
    Exists,
    OneOf(Vec<String>),
    Above(i64),
    Below(i64),
}

struct SelectorTerm {
    subject: String,
    test: SelectorOp,
    negated: bool,
}

impl SelectorTerm {
    fn parse(text: &str) -> Option<Self> {
        let one = |value: &str| is_valid_label(value.trim()).then(|| vec![value.trim().to_owned()]);
        let (subject, test, negated) = if let Some((head, set)) = text.split_once('(') {
            let (subject, operator) = head.trim().split_once(char::is_whitespace)?;
            let values: Option<Vec<_>> = set.strip_suffix(')')?.split(',').map(one).collect();
            let operator = Some(operator.trim()).filter(|word| matches!(*word, "in" | "notin"))?;
            (subject, SelectorOp::OneOf(values?.concat()), operator == "notin")
        } else if let Some((subject, value)) = text.split_once("!=") {
            (subject, SelectorOp::OneOf(one(value)?), true)
        } else if let Some((subject, value)) = text.split_once("==").or(text.split_once('=')) {
            (subject, SelectorOp::OneOf(one(value)?), false)
        } else if let Some((subject, bound)) = text.split_once('>') {
            (subject, SelectorOp::Above(bound.trim().parse().ok()?), false)
        } else if let Some((subject, bound)) = text.split_once('<') {
            (subject, SelectorOp::Below(bound.trim().parse().ok()?), false)
        } else {
            (text.strip_prefix('!').unwrap_or(text), SelectorOp::Exists, text.starts_with('!'))
        };
        let subject = subject.trim();
        let named = subject.splitn(2, '/').all(|part| !part.is_empty() && is_valid_label(part));
        named.then(|| Self { subject: subject.into(), test, negated })
    }

    fn accepts(&self, value: Option<&str>) -> bool {
        let passes = value.is_some_and(|value| match &self.test {
            SelectorOp::Exists => true,
            SelectorOp::OneOf(values) => values.iter().any(|allowed| allowed == value),
            SelectorOp::Above(bound) => value.parse().is_ok_and(|number: i64| number > *bound),
            SelectorOp::Below(bound) => value.parse().is_ok_and(|number: i64| number < *bound),
        });
        passes != self.negated
    }
}

pub fn is_valid_label(text: &str) -> bool {
    text.chars().all(|c| c.is_ascii_alphanumeric() || matches!(c, '-' | '_' | '.'))
}

fn parse(selector: &str) -> Result<Vec<SelectorTerm>, StatusError> {
    if selector.trim().is_empty() {
        return Ok(Vec::new());
    }
    let mut in_set = false;
    let terms = selector.split(|c| {
        in_set = c == '(' || in_set && c != ')';
        c == ',' && !in_set
    });
    let unparsed = |term| StatusError::new(400, format!("unable to parse requirement {term:?}"));
    terms.map(|term| SelectorTerm::parse(term.trim()).ok_or_else(|| unparsed(term))).collect()
}

pub fn labels_matching(selector: &str) -> serde_json::Value {
    let wanted = parse(selector).unwrap_or_default().into_iter().filter(|term| !term.negated);
    let value = |test| match test {
        SelectorOp::Exists => "yes".to_owned(),
        SelectorOp::OneOf(values) => values.first().cloned().unwrap_or_default(),
        SelectorOp::Above(bound) => bound.saturating_add(1).to_string(),
        SelectorOp::Below(bound) => bound.saturating_sub(1).to_string(),
    };
    wanted.map(|term| (term.subject, value(term.test))).collect()
}

pub struct ObjectFilter {
    namespace: String,
    labels: Vec<SelectorTerm>,
    fields: Vec<SelectorTerm>,
}

impl ObjectFilter {
    pub fn new(kind: Kind, call: &Call) -> Result<Self, StatusError> {
        let fields = parse(&call.query.field_selector)?;
        for SelectorTerm { subject, .. } in &fields {
            let known = matches!(subject.as_str(), "metadata.name" | "metadata.namespace")
                || kind == Kind::Pod && subject == "spec.nodeName"
                || kind == Kind::Event && subject == "reason";
            if !known {
                return reject(400, format!("field label not supported: {subject}"));
            }
        }
        let labels = parse(&call.query.label_selector)?;
        Ok(Self { namespace: call.key.0.clone(), labels, fields })
    }

    pub fn matches(&self, object: &ObjectVersion) -> bool {
        let field = |name: &str| match name {
            "metadata.name" => &object.key.1,
            "metadata.namespace" => &object.key.0,
            "reason" => &object.reason,
            _ => &object.node,
        };
        (self.namespace.is_empty() || self.namespace == object.key.0)
            && self.labels.iter().all(|term| term.accepts(object.labels[&term.subject].as_str()))
            && self.fields.iter().all(|term| term.accepts(Some(field(&term.subject))))
    }
}
