//! Bounds the time and the memory of one evaluation.
//!
//! The interpreter counts only loop steps. So `add_cost_charges` rewrites an expression to pass each value
//! through a function of ours before it is copied or scanned, and that function charges the value's
//! size. A cost is about a byte. It depends on the expression and the object, and not on the machine.

use std::collections::BTreeMap;
use std::mem::take;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use cel::common::ast::{CallExpr, EntryExpr, Expr, LiteralValue, operators};
use cel::common::types::{CelBool, CelBytes, CelInt, CelList, CelMap, CelOptional, CelString};
use cel::common::value::{CowVal, Val};
use cel::{Context, Env, ExecutionError, FunctionContext, IdedExpr};
use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;

use super::pattern::{MAX_PROGRAM_BYTES, Matcher, PatternError};

/// The most that one expression may cost on one object.
pub const FULL_BUDGET: u64 = 32 << 20;
/// What a value costs besides its text.
const VALUE_COST: u64 = 48;
/// What one node of a loop's body costs in each step.
const NODE_COST: u64 = 16;
/// A number of `format` can have 400 digits, and each level of a list is joined anew.
const FORMAT_GROWTH: u64 = 16;

/// Each of these returns its first argument. No expression can spell their names.
const COPIED: &str = "@copied";
const SELECTED: &str = "@selected";
const COUNTED: &str = "@counted";
const SEARCHED: &str = "@searched";
const ITERATED: &str = "@iterated";
/// Calls the member function that its last argument names.
const ESTIMATED: &str = "@estimated";
const MATCHES: &str = "@matches";

/// These can take or make far more than their arguments hold.
const GROWING_FUNCTIONS: [&str; 6] =
    ["replace", "join", "split", "format", "indexOf", "lastIndexOf"];

pub type Patterns = BTreeMap<String, Arc<Matcher>>;

pub fn sub_exprs(expression: &IdedExpr) -> Vec<&IdedExpr> {
    match &expression.expr {
        Expr::Call(call) => call.target.as_deref().into_iter().chain(&call.args).collect(),
        Expr::Comprehension(fold) => {
            vec![&fold.iter_range, &fold.accu_init, &fold.loop_cond, &fold.loop_step, &fold.result]
        }
        Expr::List(list) => list.elements.iter().collect(),
        Expr::Map(map) => {
            let pairs = map.entries.iter().filter_map(|entry| match &entry.expr {
                EntryExpr::MapEntry(entry) => Some([&entry.key, &entry.value]),
                EntryExpr::StructField(_) => None,
            });
            pairs.flatten().collect()
        }
        Expr::Select(select) => vec![&select.operand],
        // No message type is declared, so a struct fails before its fields are evaluated.
        Expr::Struct(_) | Expr::Ident(_) | Expr::Literal(_) | Expr::Unspecified => Vec::new(),
    }
}

fn count_syntax_nodes(expression: &IdedExpr) -> i64 {
    1 + sub_exprs(expression).into_iter().map(count_syntax_nodes).sum::<i64>()
}

fn literal_expression(value: LiteralValue) -> IdedExpr {
    IdedExpr { id: 0, expr: Expr::Literal(value) }
}

fn wrap_in_call(function: &str, expression: &mut IdedExpr, more: Option<IdedExpr>) {
    let args = [take(expression)].into_iter().chain(more).collect();
    expression.expr = Expr::Call(CallExpr { func_name: function.to_owned(), target: None, args });
}

fn add_copy_charge(expression: &mut IdedExpr) {
    add_cost_charges(expression);
    let is_paid_for = match &expression.expr {
        // The interpreter appends in place only to a step of the form `@result + [item]`.
        Expr::Ident(name) => name == "@result",
        Expr::List(_) | Expr::Map(_) => true,
        Expr::Literal(LiteralValue::String(text)) => text.len() as u64 <= NODE_COST,
        Expr::Literal(value) => !matches!(value, LiteralValue::Bytes(_)),
        _ => false,
    };
    if !is_paid_for {
        wrap_in_call(COPIED, expression, None);
    }
}

pub fn add_cost_charges(expression: &mut IdedExpr) {
    match &mut expression.expr {
        Expr::Call(call) => {
            if add_call_charges(call) {
                wrap_in_call(SELECTED, expression, None);
            }
        }
        Expr::Select(select) => {
            add_cost_charges(&mut select.operand);
            wrap_in_call(SELECTED, expression, None);
        }
        Expr::Comprehension(fold) => {
            let body = count_syntax_nodes(&fold.loop_cond) + count_syntax_nodes(&fold.loop_step);
            // With two variables, a loop over a map gets its values too.
            match fold.iter_var2 {
                Some(_) => add_copy_charge(&mut fold.iter_range),
                None => add_cost_charges(&mut fold.iter_range),
            }
            let body = literal_expression(LiteralValue::Int(body.into()));
            wrap_in_call(ITERATED, &mut fold.iter_range, Some(body));
            add_copy_charge(&mut fold.accu_init);
            add_cost_charges(&mut fold.loop_cond);
            add_cost_charges(&mut fold.loop_step);
            add_copy_charge(&mut fold.result);
        }
        Expr::List(list) => list.elements.iter_mut().for_each(add_copy_charge),
        Expr::Map(map) => {
            for entry in &mut map.entries {
                if let EntryExpr::MapEntry(entry) = &mut entry.expr {
                    add_copy_charge(&mut entry.key);
                    add_copy_charge(&mut entry.value);
                }
            }
        }
        Expr::Struct(_) | Expr::Ident(_) | Expr::Literal(_) | Expr::Unspecified => {}
    }
}

/// Returns whether the call selects a part of a value.
fn add_call_charges(call: &mut CallExpr) -> bool {
    use operators::{
        CONDITIONAL, IN, INDEX, LOGICAL_AND, LOGICAL_NOT, LOGICAL_OR, NOT_STRICTLY_FALSE,
        OPT_INDEX, OPT_SELECT,
    };
    let name = call.func_name.clone();
    let selects = matches!(name.as_str(), INDEX | OPT_INDEX | OPT_SELECT);
    let operands = call.target.as_deref_mut().into_iter().chain(&mut call.args);
    for (position, operand) in operands.enumerate() {
        match (name.as_str(), position) {
            (CONDITIONAL | LOGICAL_AND | LOGICAL_OR | LOGICAL_NOT | NOT_STRICTLY_FALSE, _) => {
                add_cost_charges(operand)
            }
            (_, 0) if selects => add_cost_charges(operand),
            ("size", 0) | (IN, 1) => {
                add_cost_charges(operand);
                wrap_in_call(if name == IN { SEARCHED } else { COUNTED }, operand, None);
            }
            _ => add_copy_charge(operand),
        }
    }
    if name == "matches" {
        call.args.splice(..0, call.target.take().map(|target| *target));
        MATCHES.clone_into(&mut call.func_name);
    } else if let Some(target) = call.target.take_if(|_| GROWING_FUNCTIONS.contains(&&*name)) {
        call.args.insert(0, *target);
        call.args.push(literal_expression(LiteralValue::String(name.into())));
        ESTIMATED.clone_into(&mut call.func_name);
    }
    selects
}

fn as_text(value: &dyn Val) -> Option<&str> {
    value.downcast_ref::<CelString>().map(CelString::inner)
}

fn length(value: &dyn Val) -> u64 {
    let bytes = || value.downcast_ref::<CelBytes>().map(|bytes| bytes.inner().len());
    let items = || value.downcast_ref::<CelList>().map(|list| list.inner().len());
    let entries = || value.downcast_ref::<CelMap>().map(|map| map.inner().len());
    as_text(value).map(str::len).or_else(bytes).or_else(items).or_else(entries).unwrap_or(0) as u64
}

fn deep_size(value: &dyn Val) -> u64 {
    let content = if let Some(list) = value.downcast_ref::<CelList>() {
        list.inner().iter().map(|item| deep_size(item.as_ref())).sum()
    } else if let Some(map) = value.downcast_ref::<CelMap>() {
        map.inner()
            .iter()
            .map(|(key, value)| deep_size(key.inner()) + deep_size(value.as_ref()))
            .sum()
    } else if let Some(optional) = value.downcast_ref::<CelOptional>() {
        optional.inner().map_or(0, deep_size)
    } else {
        length(value)
    };
    VALUE_COST + content
}

/// What the function named `charge` asks for letting this value pass.
fn charge_amount(charge: &str, value: &CowVal, loop_body: Option<&CelInt>) -> u64 {
    let map = value.downcast_ref::<CelMap>();
    match charge {
        // A field is only borrowed, unless it is of an optional or of a value that was just made.
        SELECTED if value.is_borrowed() => 0,
        COUNTED => as_text(value.as_ref()).map_or(0, |text| text.len() as u64),
        SEARCHED if map.is_some() => 0,
        ITERATED => {
            let keys = map.map(|map| map.inner().keys().map(|key| deep_size(key.inner())).sum());
            let step = loop_body.map_or(0, |nodes| nodes.inner().unsigned_abs() * NODE_COST);
            keys.unwrap_or_else(|| deep_size(value.as_ref())) + length(value.as_ref()) * step
        }
        _ => deep_size(value.as_ref()),
    }
}

/// The most that one of the `GROWING_FUNCTIONS` can cost. The first argument is its receiver.
fn worst_case_cost(function: &str, arguments: &[CowVal]) -> u64 {
    let argument = |index: usize| arguments.get(index).map(CowVal::as_ref);
    let length_of = |index| argument(index).map_or(0, length);
    let occurrences = |limit_at: usize| {
        let text = argument(0).and_then(as_text).unwrap_or_default();
        let found = text.matches(argument(1).and_then(as_text).unwrap_or_default()).count() as u64;
        let limit = argument(limit_at).and_then(|limit| limit.downcast_ref::<CelInt>());
        found.min(limit.and_then(|limit| u64::try_from(*limit.inner()).ok()).unwrap_or(u64::MAX))
    };
    match function {
        "replace" => occurrences(3).saturating_mul(length_of(2) + 1),
        "split" => occurrences(2).saturating_mul(2 * VALUE_COST),
        "join" => length_of(0).saturating_mul(length_of(1)),
        "format" => argument(1).map_or(0, deep_size).saturating_mul(FORMAT_GROWTH),
        // Each character is widened to four bytes, and the needle is tried at each.
        _ => length_of(0).saturating_mul(4 + length_of(1) / 8),
    }
}

/// What is left of one evaluation's budget.
pub struct CostMeter {
    left: AtomicU64,
    cancelled: CancellationToken,
    /// Those that the expression spells out, and those that this evaluation has paid for.
    patterns: Mutex<Patterns>,
}

type CelResult<'context, 'call> = Result<CowVal<'context, 'call>, ExecutionError>;
type CelFunction = Box<
    dyn for<'context, 'call> Fn(&mut FunctionContext<'context, 'call>) -> CelResult<'context, 'call>
        + Send
        + Sync,
>;

impl CostMeter {
    pub fn new(budget: u64, patterns: Patterns, cancelled: CancellationToken) -> Arc<Self> {
        Arc::new(Self { left: budget.into(), cancelled, patterns: patterns.into() })
    }

    /// Neither `||` nor `&&` can absorb this error, so no answer rests on a part that was cut short.
    fn spend(&self, cost: u64) -> Result<(), ExecutionError> {
        let left = self.left.load(Ordering::Relaxed).checked_sub(cost);
        let left = left.filter(|_| !self.cancelled.is_cancelled());
        self.left.store(left.ok_or(ExecutionError::Interrupted)?, Ordering::Relaxed);
        Ok(())
    }

    fn compile_metered_regex(&self, text: &str) -> Result<Arc<Matcher>, ExecutionError> {
        let mut patterns = self.patterns.lock();
        if let Some(known) = patterns.get(text) {
            return Ok(known.clone());
        }
        self.spend(Matcher::parse_cost(text))?;
        let left = usize::try_from(self.left.load(Ordering::Relaxed)).unwrap_or(usize::MAX);
        let pattern = match Matcher::compile(text, left.min(MAX_PROGRAM_BYTES)) {
            Ok(pattern) => Arc::new(pattern),
            Err(PatternError::TooLarge) => return Err(ExecutionError::Interrupted),
            Err(PatternError::Invalid(why)) => {
                return Err(ExecutionError::function_error("matches", why));
            }
        };
        // Compiling takes as much again, and so does the first search.
        self.spend(pattern.bytes().saturating_mul(3))?;
        patterns.insert(text.to_owned(), pattern.clone());
        Ok(pattern)
    }

    fn call_metered<'context, 'call>(
        &self,
        environment: &Env,
        function: &str,
        mut arguments: Vec<CowVal<'context, 'call>>,
    ) -> CelResult<'context, 'call> {
        let wrong_types = |function: &str, arguments: &[CowVal]| {
            let types = arguments.iter().map(|argument| argument.get_type().name().to_owned());
            ExecutionError::no_such_overload(function, types.collect())
        };
        match function {
            MATCHES => {
                let texts = Vec::from_iter(arguments.iter().map(|text| as_text(text.as_ref())));
                let [Some(text), Some(pattern)] = texts[..] else {
                    return Err(wrong_types("matches", &arguments));
                };
                let pattern = self.compile_metered_regex(pattern)?;
                self.spend(pattern.match_cost(text))?;
                Ok(CowVal::owned(CelBool::from(pattern.regex.is_match(text))))
            }
            ESTIMATED => {
                let name = arguments.pop();
                let name = name.as_deref().and_then(as_text).unwrap_or_default();
                let declared = environment.function(name);
                let overload = declared.and_then(|known| known.find_overload(true, &arguments));
                let overload = overload.ok_or_else(|| wrong_types(name, &arguments))?;
                self.spend(worst_case_cost(name, &arguments))?;
                overload(arguments)
            }
            charge => {
                let mut arguments = arguments.into_iter();
                let value = arguments.next().ok_or(ExecutionError::MissingArgumentOrTarget)?;
                let loop_body = arguments.next();
                let loop_body = loop_body.as_ref().and_then(|nodes| nodes.downcast_ref());
                self.spend(charge_amount(charge, &value, loop_body))?;
                Ok(value)
            }
        }
    }

    /// A context in which an expression with charges can be evaluated.
    pub fn cel_context<'a>(self: &Arc<Self>, environment: &Arc<Env>) -> Context<'a, 'a> {
        let mut context = Context::with_env(environment.clone());
        for name in [COPIED, SELECTED, COUNTED, SEARCHED, ITERATED, ESTIMATED, MATCHES] {
            let meter = self.clone();
            let environment = environment.clone();
            let function: CelFunction =
                Box::new(move |call| meter.call_metered(&environment, name, take(&mut call.args)));
            // This fails only for a name that the environment has.
            let _ = context.add_function(name, function);
        }
        context
    }
}
