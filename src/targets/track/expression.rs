//! CEL expressions over one object, which they know as `self`.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::hash::{BuildHasher, RandomState};
use std::sync::{Arc, LazyLock, OnceLock};
use std::thread;

use cel::common::ast::{Expr, LiteralValue};
use cel::common::types::{CelBool, CelDouble, CelInt, CelList, CelMap, CelNull, CelString};
use cel::common::value::Val;
use cel::{Env, ExecutionError, IdedExpr, RuntimeOptions, extensions};
use serde_json::Value;
use tokio_util::sync::CancellationToken;

use super::budget::{CostMeter, Patterns, add_cost_charges, sub_exprs};
use super::fields::{self, FieldPath};
use super::names::{EXAMPLE, check_names};
use super::pattern::{MAX_PROGRAM_BYTES, Matcher, PatternError};
use crate::common::redact::Redacted;
use crate::common::text::truncate_to;
use crate::config::{InvalidValue, invalid, text_schema, text_value};

const MAX_CHARACTERS: usize = 1024;
const MAX_DEPTH: u16 = 32;
/// The parser does not count every kind of nesting, and a macro expands to several levels.
const MAX_TREE_DEPTH: usize = 128;
/// The frames of the parser and the interpreter are so large in a debug build that a usual stack ends early.
const LARGE_STACK_BYTES: usize = 64 << 20;
/// What a usual stack has room for, with the charges.
const MAX_QUICK_DEPTH: usize = 24;
/// For all the regular expressions that a drill spells out.
pub const MAX_PATTERN_BYTES: u64 = 16 << 20;
const MAX_ITERATIONS: u64 = 100_000;

static ENVIRONMENT: LazyLock<Arc<Env>> = LazyLock::new(|| {
    let mut environment = Env::stdlib();
    // These fail only if a function is declared twice.
    let _ = environment.add_extension(extensions::strings);
    let _ = environment.add_extension(extensions::two_var_comprehensions);
    environment.set_options(RuntimeOptions::default().with_max_iterations(MAX_ITERATIONS));
    Arc::new(environment)
});

#[derive(derive_more::Debug)]
#[debug("{text}")]
pub struct Expression {
    pub text: String,
    charged: IdedExpr,
    depth: usize,
    inputs: BTreeSet<FieldPath>,
    /// The fields that it reads, each with whether it is matched against a constant.
    pub used_fields: BTreeMap<FieldPath, bool>,
    pattern_texts: BTreeSet<String>,
    pub pattern_bytes: u64,
    patterns: OnceLock<Patterns>,
}

pub type Answer = Result<bool, EvalError>;

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum EvalError {
    Error(String),
    OverBudget,
}

text_value!(ExpressionText: Arc<Expression>, parse, |expression: &Expression| expression.text.clone(), text_schema());

pub fn parse(text: &str) -> Result<Arc<Expression>, InvalidValue> {
    let compiled = run_on_large_stack(|| compile(text).map(Arc::new));
    compiled.ok_or_else(|| invalid("the expression cannot be parsed", "simplify it"))?
}

fn compile(text: &str) -> Result<Expression, InvalidValue> {
    if text.chars().count() > MAX_CHARACTERS {
        let cause = format!("the expression is past the limit of {MAX_CHARACTERS} characters");
        return Err(invalid(cause, "shorten it"));
    }
    let parsed = ENVIRONMENT.parser().max_recursion_depth(MAX_DEPTH).parse(text);
    let parsed = parsed.map_err(|errors| {
        let first = errors.errors.first();
        let ((line, column), why) =
            first.map_or(((1, 1), ""), |error| (error.pos, error.msg.as_str()));
        let place = format!("line {}, column {} of the expression", line.max(1), column.max(1));
        invalid(format!("{place}: {}", truncate_to(why, 200)), EXAMPLE)
    })?;
    if tree_depth(&parsed) > MAX_TREE_DEPTH {
        return Err(invalid("the expression is nested too deeply", "simplify it"));
    }
    if !parsed.references().has_variable("self") {
        return Err(invalid(
            "the expression does not look at the object, which is `self`",
            EXAMPLE,
        ));
    }
    check_names(&parsed, &ENVIRONMENT)?;
    let pattern_texts = literal_regexes(&parsed);
    let mut charged = parsed.clone();
    add_cost_charges(&mut charged);
    Ok(Expression {
        text: text.to_owned(),
        depth: tree_depth(&charged),
        charged,
        inputs: fields::input_paths(&parsed),
        used_fields: fields::used_fields(&parsed),
        pattern_bytes: measure_regexes(&pattern_texts)?,
        pattern_texts,
        patterns: OnceLock::new(),
    })
}

fn tree_depth(expression: &IdedExpr) -> usize {
    1 + sub_exprs(expression).into_iter().map(tree_depth).max().unwrap_or(0)
}

/// The regular expressions that are spelt out in calls of `matches`.
fn literal_regexes(expression: &IdedExpr) -> BTreeSet<String> {
    let mut found =
        BTreeSet::from_iter(sub_exprs(expression).into_iter().flat_map(literal_regexes));
    if let Expr::Call(call) = &expression.expr
        && call.func_name == "matches"
        && let Some(Expr::Literal(LiteralValue::String(text))) =
            call.args.last().map(|last| &last.expr)
    {
        found.insert(text.inner().to_owned());
    }
    found
}

/// Returns how much memory they take. They are compiled again when first used, once the whole drill is accepted.
fn measure_regexes(patterns: &BTreeSet<String>) -> Result<u64, InvalidValue> {
    let fix = "lower the counts in {…}, or write [a-zA-Z0-9_] for \\w, which has all of Unicode";
    patterns.iter().try_fold(0, |total, text| match Matcher::compile(text, MAX_PROGRAM_BYTES) {
        Ok(pattern) if total + pattern.bytes() <= MAX_PATTERN_BYTES => Ok(total + pattern.bytes()),
        Ok(_) | Err(PatternError::TooLarge) => {
            Err(invalid("the regular expressions are too large", fix))
        }
        Err(PatternError::Invalid(why)) => {
            Err(invalid(format!("a regular expression is not valid ({why})"), "correct it"))
        }
    })
}

/// `None` if the thread cannot be started, or the work panics.
fn run_on_large_stack<T: Send>(work: impl FnOnce() -> T + Send) -> Option<T> {
    thread::scope(|scope| {
        let builder = thread::Builder::new().stack_size(LARGE_STACK_BYTES);
        builder.spawn_scoped(scope, work).ok()?.join().ok()
    })
}

/// Whole numbers become `int`, as in Kubernetes' own CEL. Through serde they would be `uint`.
fn to_cel(json: &Value) -> Box<dyn Val + '_> {
    match json {
        Value::Null => Box::new(CelNull),
        Value::Bool(value) => Box::new(CelBool::from(*value)),
        Value::Number(number) => match number.as_i64() {
            Some(whole) => Box::new(CelInt::from(whole)),
            None => Box::new(CelDouble::from(number.as_f64().unwrap_or(f64::NAN))),
        },
        Value::String(text) => Box::new(CelString::from(text.as_str())),
        Value::Array(items) => Box::new(CelList::from(Vec::from_iter(items.iter().map(to_cel)))),
        Value::Object(fields) => {
            let fields = fields.iter().map(|(key, value)| (key.as_str().into(), to_cel(value)));
            Box::new(CelMap::from(fields.collect::<HashMap<_, _>>()))
        }
    }
}

/// Leaves out the values that the interpreter would quote, since they may be a Secret's.
fn to_evaluation_error(error: ExecutionError) -> EvalError {
    EvalError::Error(match error {
        ExecutionError::Interrupted | ExecutionError::IterationBudgetExceeded { .. } => {
            return EvalError::OverBudget;
        }
        ExecutionError::UnsupportedBinaryOperator(operator, left, right) => {
            format!("cannot {operator} a {} and a {}", left.type_of(), right.type_of())
        }
        ExecutionError::ValuesNotComparable(left, right) => {
            format!("cannot compare a {} with a {}", left.type_of(), right.type_of())
        }
        ExecutionError::UnsupportedIndex(index, value) => {
            format!("a {} cannot index a {}", index.type_of(), value.type_of())
        }
        ExecutionError::UnsupportedKeyType(key) => format!("a {} cannot be a key", key.type_of()),
        ExecutionError::DuplicateKey(_) => "a map has one key twice".to_owned(),
        error => Redacted::shortened(error.to_string(), 200).into(),
    })
}

impl Expression {
    /// Runs on the caller's thread, so it refuses an expression that needs a large stack.
    pub fn evaluate_if_shallow(&self, object: &Value, budget: u64) -> Answer {
        if self.depth > MAX_QUICK_DEPTH {
            return Err(EvalError::OverBudget);
        }
        self.interpret(object, budget, &CancellationToken::new())
    }

    pub fn evaluate(&self, object: &Value, budget: u64, cancelled: &CancellationToken) -> Answer {
        let answer = run_on_large_stack(|| self.interpret(object, budget, cancelled));
        answer.unwrap_or(Err(EvalError::OverBudget))
    }

    fn interpret(&self, object: &Value, budget: u64, cancelled: &CancellationToken) -> Answer {
        let Self { charged, pattern_texts, patterns, .. } = self;
        let compile = |text: &String| {
            Some((text.clone(), Arc::new(Matcher::compile(text, MAX_PROGRAM_BYTES).ok()?)))
        };
        let patterns = patterns.get_or_init(|| pattern_texts.iter().filter_map(compile).collect());
        let meter = CostMeter::new(budget, patterns.clone(), cancelled.clone());
        let mut context = meter.cel_context(&ENVIRONMENT);
        context.add_variable_as_val("self", to_cel(object));
        match context.resolve(charged).map_err(to_evaluation_error)? {
            cel::Value::Bool(answer) => Ok(answer),
            other => {
                Err(EvalError::Error(format!("it gives a {}, not true or false", other.type_of())))
            }
        }
    }

    /// Equal for two objects on which the expression gives the same answer. It is never stored.
    pub fn hash_of_inputs(&self, object: &Value) -> u64 {
        static HASHER: LazyLock<RandomState> = LazyLock::new(RandomState::new);
        // The answer to a missing field depends on how much of its path is there.
        let deepest = |path: &FieldPath| {
            let mut value = object;
            for (depth, key) in path.keys().enumerate() {
                match value.get(key) {
                    Some(next) => value = next,
                    None => return (Some(depth), (!value.is_object()).then_some(value)),
                }
            }
            (None, Some(value))
        };
        HASHER.hash_one(Vec::from_iter(self.inputs.iter().map(deepest)))
    }

    /// The value at each path from `self` that the expression spells out.
    pub fn describe_values(&self, object: &Value) -> BTreeSet<String> {
        let ends_path = |c: char| !(c.is_ascii_alphanumeric() || "_.[]".contains(c));
        let paths = self.text.split(ends_path).filter(|word| word.starts_with("self."));
        let shown = paths.map(|path| {
            let mut value = object;
            let mut walked = "self".to_owned();
            for step in path.split(['.', '[', ']']).skip(1).filter(|step| !step.is_empty()) {
                let (next, spelling) = match (value, step.parse::<usize>()) {
                    (Value::Array(items), Ok(index)) => (items.get(index), format!("[{index}]")),
                    (Value::Object(fields), _) => (fields.get(step), format!(".{step}")),
                    // What follows a list or a text is a function.
                    _ => break,
                };
                walked += &spelling;
                let Some(next) = next else { return format!("{walked} is absent") };
                value = next;
            }
            format!("{walked} is {}", truncate_to(&describe_value(value), 300))
        });
        shown.collect()
    }
}

/// Conditions are shown as `Type=Status`, since their times and messages would crowd the rest out.
fn describe_value(value: &Value) -> String {
    let condition =
        |item: &Value| Some(format!("{}={}", item["type"].as_str()?, item["status"].as_str()?));
    let conditions =
        value.as_array().and_then(|items| items.iter().map(condition).collect::<Option<Vec<_>>>());
    conditions.map_or_else(|| value.to_string(), |parts| format!("[{}]", parts.join(", ")))
}
