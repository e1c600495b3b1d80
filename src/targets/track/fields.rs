//! Which fields of `self` an expression reads.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use cel::IdedExpr;
use cel::common::ast::{CallExpr, Expr, LiteralValue, operators};
use serde_json::Value;

use super::budget::sub_exprs;

/// Loops over joined lists could multiply the fields that one value stands for.
const MAX_FIELDS_PER_VALUE: usize = 32;

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
enum Segment {
    Key(String),
    Index(usize),
    EachItem,
    /// Each item of a list, or each value of a map.
    EachValue,
    /// By a key or an index that is worked out.
    Any,
    /// The value so far is an item of a list that the expression made.
    InList,
}

/// A path from `self`, which may lead to several values.
#[derive(Debug, Clone, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct FieldPath(Vec<Segment>);

impl FieldPath {
    /// From keys with dots between them, where `*` is each item of a list.
    pub fn from_dotted(text: &str) -> Self {
        let step = |key: &str| {
            if key == "*" { Segment::EachItem } else { Segment::Key(key.to_owned()) }
        };
        Self(text.split('.').map(step).collect())
    }

    fn with_segment(mut self, step: Segment) -> Self {
        let picks_item = matches!(
            step,
            Segment::Index(_) | Segment::EachItem | Segment::EachValue | Segment::Any
        );
        if self.0.pop_if(|last| picks_item && *last == Segment::InList).is_none() {
            self.0.push(step);
        }
        self
    }

    pub fn keys(&self) -> impl DoubleEndedIterator<Item = &str> {
        self.0.iter().filter_map(|step| match step {
            Segment::Key(key) => Some(key.as_str()),
            _ => None,
        })
    }

    /// Whether it leads to every item of the list under this key.
    pub fn reads_every_item(&self, key: &str) -> bool {
        let is_each = |pair: &[Segment]| matches!(pair, [Segment::Key(name), Segment::EachItem | Segment::EachValue] if name == key);
        self.0.windows(2).any(is_each)
    }

    /// Each value that it leads to, with the nearest key above that.
    pub fn values_in<'a>(&self, object: &'a Value) -> Vec<(&'a str, &'a Value)> {
        self.0.iter().fold(vec![("", object)], |found, step| {
            let mut next = Vec::new();
            for (above, value) in found {
                match (step, value) {
                    (Segment::Key(key), Value::Object(fields)) => {
                        next.extend(fields.get_key_value(key).map(|(key, value)| (&**key, value)))
                    }
                    (Segment::EachValue | Segment::Any, Value::Object(fields)) => {
                        next.extend(fields.iter().map(|(key, value)| (&**key, value)))
                    }
                    (Segment::Index(index), Value::Array(items)) => {
                        next.extend(items.get(*index).map(|item| (above, item)))
                    }
                    (
                        Segment::EachItem | Segment::EachValue | Segment::Any,
                        Value::Array(items),
                    ) => next.extend(items.iter().map(|item| (above, item))),
                    _ => {}
                }
            }
            next
        })
    }
}

impl fmt::Display for FieldPath {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("self")?;
        self.0.iter().try_for_each(|step| match step {
            Segment::Key(key) => write!(f, ".{key}"),
            Segment::Index(index) => write!(f, "[{index}]"),
            Segment::EachItem | Segment::EachValue | Segment::Any => f.write_str("[*]"),
            Segment::InList => Ok(()),
        })
    }
}

fn index_segment(index: &IdedExpr) -> Segment {
    match &index.expr {
        Expr::Literal(LiteralValue::String(key)) => Segment::Key(key.inner().to_owned()),
        Expr::Literal(LiteralValue::Int(index)) => {
            usize::try_from(*index.inner()).map_or(Segment::Any, Segment::Index)
        }
        _ => Segment::Any,
    }
}

/// The operand and the index, if this call selects a part of a value.
fn operand_and_index(call: &CallExpr) -> Option<(&IdedExpr, &IdedExpr)> {
    use operators::{INDEX, OPT_INDEX, OPT_SELECT};
    match (call.func_name.as_str(), &call.args[..]) {
        (INDEX | OPT_INDEX | OPT_SELECT, [operand, index]) => Some((operand, index)),
        _ => None,
    }
}

/// The path, if the expression is `self` with nothing but fixed keys after it.
fn as_fixed_path(expression: &IdedExpr) -> Option<FieldPath> {
    match &expression.expr {
        Expr::Ident(name) => (name.trim_start_matches('.') == "self").then(FieldPath::default),
        Expr::Select(select) => {
            Some(as_fixed_path(&select.operand)?.with_segment(Segment::Key(select.field.clone())))
        }
        Expr::Call(call) => {
            let (operand, index) = operand_and_index(call)?;
            let key = Some(index_segment(index)).filter(|step| matches!(step, Segment::Key(_)))?;
            Some(as_fixed_path(operand)?.with_segment(key))
        }
        _ => None,
    }
}

/// Nothing outside these can change the expression's answer.
pub fn input_paths(expression: &IdedExpr) -> BTreeSet<FieldPath> {
    match as_fixed_path(expression) {
        Some(path) => [path].into(),
        None => sub_exprs(expression).into_iter().flat_map(input_paths).collect(),
    }
}

/// The fields whose values the expression uses, each with whether it is matched against a constant.
pub fn used_fields(expression: &IdedExpr) -> BTreeMap<FieldPath, bool> {
    let mut tracer = FieldUseTracer::default();
    tracer.variables.push(("self", vec![FieldPath::default()]));
    let result = tracer.origins(expression);
    tracer.mark_used(result, true);
    tracer.used
}

#[derive(Default)]
struct FieldUseTracer<'a> {
    /// The innermost is last.
    variables: Vec<(&'a str, Vec<FieldPath>)>,
    used: BTreeMap<FieldPath, bool>,
}

fn append_segment(paths: Vec<FieldPath>, step: &Segment) -> Vec<FieldPath> {
    paths.into_iter().map(|path| path.with_segment(step.clone())).collect()
}

impl<'a> FieldUseTracer<'a> {
    fn mark_used(&mut self, paths: Vec<FieldPath>, is_matched: bool) {
        for mut path in paths {
            path.0.retain(|step| *step != Segment::InList);
            *self.used.entry(path).or_default() |= is_matched;
        }
    }

    /// The fields that the expression's value is taken or made from.
    fn origins(&mut self, expression: &'a IdedExpr) -> Vec<FieldPath> {
        let distinct = BTreeSet::from_iter(self.trace_source_fields(expression));
        distinct.into_iter().take(MAX_FIELDS_PER_VALUE).collect()
    }

    fn trace_source_fields(&mut self, expression: &'a IdedExpr) -> Vec<FieldPath> {
        match &expression.expr {
            Expr::Ident(name) => {
                let bound = self.variables.iter().rfind(|(variable, _)| variable == name);
                bound.map(|(_, paths)| paths.clone()).unwrap_or_default()
            }
            Expr::Select(select) => {
                let operand = self.origins(&select.operand);
                let field = Segment::Key(select.field.clone());
                if select.test { Vec::new() } else { append_segment(operand, &field) }
            }
            Expr::Call(call) => self.source_fields_of_call(call),
            Expr::Comprehension(fold) => {
                let range = self.origins(&fold.iter_range);
                let start = self.origins(&fold.accu_init);
                let outer = self.variables.len();
                self.variables.push((&fold.accu_var, start));
                match &fold.iter_var2 {
                    // The first is an index or a key, which is no field's value.
                    Some(value) => self.variables.extend([
                        (&*fold.iter_var, Vec::new()),
                        (&**value, append_segment(range, &Segment::EachValue)),
                    ]),
                    None => self
                        .variables
                        .push((&fold.iter_var, append_segment(range, &Segment::EachItem))),
                }
                let made = [self.origins(&fold.loop_step), self.origins(&fold.result)].concat();
                self.variables.truncate(outer);
                made
            }
            _ => {
                let parts = sub_exprs(expression).into_iter().flat_map(|part| self.origins(part));
                append_segment(parts.collect(), &Segment::InList)
            }
        }
    }

    fn source_fields_of_call(&mut self, call: &'a CallExpr) -> Vec<FieldPath> {
        use operators::*;
        if let Some((operand, index)) = operand_and_index(call) {
            let index_origins = self.origins(index);
            self.mark_used(index_origins, false);
            return append_segment(self.origins(operand), &index_segment(index));
        }
        let operands = call.target.as_deref().into_iter().chain(&call.args);
        let mut operands = Vec::from_iter(operands.map(|operand| self.origins(operand)));
        let has_constant = operands.iter().any(Vec::is_empty);
        let is_matched = match call.func_name.as_str() {
            "size" | "hasValue" => return Vec::new(),
            // In a map this looks only for a key, as `has` does.
            IN if operands.first().is_some_and(Vec::is_empty) => {
                operands = vec![append_segment(operands.concat(), &Segment::EachItem)];
                true
            }
            EQUALS | NOT_EQUALS | IN | "startsWith" | "endsWith" | "contains" | "matches"
            | LESS | LESS_EQUALS | GREATER | GREATER_EQUALS => has_constant,
            LOGICAL_AND | LOGICAL_OR | LOGICAL_NOT => true,
            CONDITIONAL => {
                let branches = operands.split_off(operands.len().min(1));
                self.mark_used(operands.concat(), true);
                return branches.concat();
            }
            "split" => return append_segment(operands.concat(), &Segment::InList),
            _ => return operands.concat(),
        };
        self.mark_used(operands.concat(), is_matched);
        Vec::new()
    }
}
