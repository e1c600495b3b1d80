//! CEL expressions over one object, which they know as `self`.

use std::collections::{BTreeSet, HashMap};
use std::sync::{Arc, LazyLock};
use std::{fmt, thread};

use cel::{Context, Env, IdedExpr, RuntimeOptions, extensions};
use serde_json::Value;

use crate::config::{InvalidValue, closest, invalid, text_schema, text_value};
use crate::text::truncate_to;

const MAX_CHARACTERS: usize = 1024;
const MAX_DEPTH: u16 = 32;
/// The parser's frames are so large in a debug build that a usual stack ends before that depth.
const PARSER_STACK_BYTES: usize = 64 << 20;
/// Expressions run on the drill's only thread, so none may loop for long.
const MAX_ITERATIONS: u64 = 100_000;
const COMMON_FUNCTIONS: [&str; 8] =
    ["startsWith", "endsWith", "contains", "matches", "size", "exists", "all", "has"];

static ENVIRONMENT: LazyLock<Arc<Env>> = LazyLock::new(|| {
    let mut environment = Env::stdlib();
    // This fails only if a function is declared twice.
    let _ = environment.add_extension(extensions::strings);
    environment.set_options(RuntimeOptions::default().with_max_iterations(MAX_ITERATIONS));
    Arc::new(environment)
});

#[derive(Clone)]
pub struct Expression {
    pub text: String,
    parsed: Arc<IdedExpr>,
}

text_value!(ExpressionText: Expression, parse, |it: &Expression| it.text.clone(), text_schema());

impl fmt::Debug for Expression {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text)
    }
}

fn parse(text: &str) -> Result<Expression, InvalidValue> {
    let example = "write CEL, like self.status.version == \"2\"";
    if text.chars().count() > MAX_CHARACTERS {
        let cause = format!("the expression is past the limit of {MAX_CHARACTERS} characters");
        return Err(invalid(cause, "shorten it"));
    }
    let parse = || ENVIRONMENT.parser().max_recursion_depth(MAX_DEPTH).parse(text);
    let parsed = thread::scope(|scope| {
        thread::Builder::new()
            .stack_size(PARSER_STACK_BYTES)
            .spawn_scoped(scope, parse)
            .ok()?
            .join()
            .ok()
    });
    let parsed = parsed.ok_or_else(|| invalid("the expression cannot be parsed", example))?;
    let parsed = parsed.map_err(|errors| {
        let first = errors.errors.first();
        let ((line, column), why) = first.map_or(((1, 1), ""), |it| (it.pos, it.msg.as_str()));
        let place = format!("line {}, column {} of the expression", line.max(1), column.max(1));
        invalid(format!("{place}: {}", truncate_to(why, 200)), example)
    })?;
    let references = parsed.references();
    if !references.has_variable("self") {
        return Err(invalid(
            "the expression does not look at the object, which is `self`",
            example,
        ));
    }
    let is_unknown =
        |name: &&str| name.starts_with(char::is_alphabetic) && ENVIRONMENT.function(name).is_none();
    if let Some(name) = references.functions().into_iter().filter(is_unknown).min() {
        let fix = closest(name, COMMON_FUNCTIONS).map(|meant| format!("did you mean `{meant}`?"));
        let cause = format!("there is no function `{name}`");
        return Err(invalid(cause, fix.unwrap_or_else(|| example.to_owned())));
    }
    Ok(Expression { text: text.to_owned(), parsed: Arc::new(parsed) })
}

/// Whole numbers become `int`, as in Kubernetes' own CEL. Through serde they would be `uint`.
fn to_cel(json: &Value) -> cel::Value {
    match json {
        Value::Null => cel::Value::Null,
        Value::Bool(value) => cel::Value::Bool(*value),
        Value::Number(number) => match number.as_i64() {
            Some(whole) => cel::Value::Int(whole),
            None => cel::Value::Float(number.as_f64().unwrap_or(f64::NAN)),
        },
        Value::String(text) => text.as_str().into(),
        Value::Array(items) => Vec::from_iter(items.iter().map(to_cel)).into(),
        Value::Object(fields) => {
            let fields = fields.iter().map(|(key, value)| (key.as_str(), to_cel(value)));
            fields.collect::<HashMap<_, _>>().into()
        }
    }
}

impl Expression {
    pub fn evaluate(&self, object: &Value) -> Result<bool, String> {
        let mut context = Context::with_env(ENVIRONMENT.clone());
        context.add_variable_from_value("self", to_cel(object));
        match context.resolve(&self.parsed) {
            Ok(cel::Value::Bool(answer)) => Ok(answer),
            Ok(other) => Err(format!("it gives a {}, not true or false", other.type_of())),
            Err(error) => Err(truncate_to(&error.to_string(), 200)),
        }
    }

    /// The value at each path from `self` that the expression spells out.
    pub fn values_in(&self, object: &Value) -> Vec<String> {
        let ends_path = |c: char| !(c.is_ascii_alphanumeric() || "_.[]".contains(c));
        let paths = self.text.split(ends_path).filter(|word| word.starts_with("self."));
        let shown = paths.map(|path| {
            let (mut value, mut walked) = (object, "self".to_owned());
            for step in path.split(['.', '[', ']']).skip(1).filter(|it| !it.is_empty()) {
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
            format!("{walked} is {}", truncate_to(&brief(value), 300))
        });
        Vec::from_iter(shown.collect::<BTreeSet<_>>())
    }
}

/// Conditions are shown as `Type=Status`, since their times and messages would crowd the rest out.
fn brief(value: &Value) -> String {
    let condition =
        |it: &Value| Some(format!("{}={}", it["type"].as_str()?, it["status"].as_str()?));
    let conditions =
        value.as_array().and_then(|it| it.iter().map(condition).collect::<Option<Vec<_>>>());
    conditions.map_or_else(|| value.to_string(), |it| format!("[{}]", it.join(", ")))
}
