//! Which objects a list or a watch is about.

use super::{Call, Refusal, store::Snapshot};
use crate::sim::kinds::Kind;

enum Test {
    Exists,
    OneOf(Vec<String>),
    Above(i64),
    Below(i64),
}

struct Term {
    subject: String,
    test: Test,
    negated: bool,
}

impl Term {
    fn parse(text: &str) -> Option<Self> {
        let one = |value: &str| is_label(value.trim()).then(|| vec![value.trim().to_owned()]);
        let (subject, test, negated) = if let Some((head, set)) = text.split_once('(') {
            let (subject, operator) = head.trim().split_once(char::is_whitespace)?;
            let values: Option<Vec<_>> = set.strip_suffix(')')?.split(',').map(one).collect();
            let negated = match operator.trim() {
                "in" => false,
                "notin" => true,
                _ => return None,
            };
            (subject, Test::OneOf(values?.concat()), negated)
        } else if let Some((subject, value)) = text.split_once("!=") {
            (subject, Test::OneOf(one(value)?), true)
        } else if let Some((subject, value)) = text.split_once("==").or(text.split_once('=')) {
            (subject, Test::OneOf(one(value)?), false)
        } else if let Some((subject, bound)) = text.split_once('>') {
            (subject, Test::Above(bound.trim().parse().ok()?), false)
        } else if let Some((subject, bound)) = text.split_once('<') {
            (subject, Test::Below(bound.trim().parse().ok()?), false)
        } else {
            (text.strip_prefix('!').unwrap_or(text), Test::Exists, text.starts_with('!'))
        };
        let subject = subject.trim();
        let named = subject.splitn(2, '/').all(|part| !part.is_empty() && is_label(part));
        named.then(|| Self { subject: subject.into(), test, negated })
    }

    fn accepts(&self, value: Option<&str>) -> bool {
        let passes = value.is_some_and(|value| match &self.test {
            Test::Exists => true,
            Test::OneOf(values) => values.iter().any(|allowed| allowed == value),
            Test::Above(bound) => value.parse().is_ok_and(|number: i64| number > *bound),
            Test::Below(bound) => value.parse().is_ok_and(|number: i64| number < *bound),
        });
        passes != self.negated
    }
}

pub fn is_label(text: &str) -> bool {
    text.chars().all(|c| c.is_ascii_alphanumeric() || matches!(c, '-' | '_' | '.'))
}

fn parse(selector: &str) -> Result<Vec<Term>, Refusal> {
    if selector.trim().is_empty() {
        return Ok(Vec::new());
    }
    let mut in_set = false;
    let terms = selector.split(|c| {
        in_set = c == '(' || in_set && c != ')';
        c == ',' && !in_set
    });
    let unparsed = |term| Refusal::new(400, format!("unable to parse requirement {term:?}"));
    terms.map(|term| Term::parse(term.trim()).ok_or_else(|| unparsed(term))).collect()
}

pub struct Selection {
    namespace: String,
    labels: Vec<Term>,
    fields: Vec<Term>,
}

impl Selection {
    pub fn of(kind: Kind, call: &Call) -> Result<Self, Refusal> {
        let fields = parse(&call.query.field_selector)?;
        for Term { subject, .. } in &fields {
            let known = matches!(subject.as_str(), "metadata.name" | "metadata.namespace")
                || kind == Kind::Pod && subject == "spec.nodeName"
                || kind == Kind::Event && subject == "reason";
            if !known {
                return Err(Refusal::new(400, format!("field label not supported: {subject}")));
            }
        }
        Ok(Self {
            namespace: call.key.0.clone(),
            labels: parse(&call.query.label_selector)?,
            fields,
        })
    }

    pub fn has(&self, object: &Snapshot) -> bool {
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
