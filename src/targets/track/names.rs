//! Finds the variables and functions that an expression names and that do not exist. The interpreter
//! would meet one behind `&&`, `||` or `?:`, or inside a macro, only once the upgrade is under way.

use cel::common::ast::{CallExpr, Expr};
use cel::{Env, IdedExpr};

use super::budget::sub_exprs;
use crate::config::{InvalidValue, closest_spelling, invalid};

pub const EXAMPLE: &str = "write CEL, like self.status.version == \"2\"";
const COMMON_FUNCTIONS: [&str; 8] =
    ["startsWith", "endsWith", "contains", "matches", "size", "exists", "all", "has"];
/// The parser leaves a macro as a call if its arguments do not fit.
const MACROS: [(&str, &str); 10] = [
    ("has", "has(self.status.phase)"),
    ("all", "LIST.all(e, CONDITION) or LIST.all(i, e, CONDITION)"),
    ("exists", "LIST.exists(e, CONDITION) or LIST.exists(i, e, CONDITION)"),
    ("exists_one", "LIST.exists_one(e, CONDITION)"),
    ("existsOne", "LIST.existsOne(i, e, CONDITION)"),
    ("filter", "LIST.filter(e, CONDITION)"),
    ("map", "LIST.map(e, VALUE)"),
    ("transformList", "LIST.transformList(i, e, VALUE)"),
    ("transformMap", "MAP.transformMap(key, value, VALUE)"),
    ("transformMapEntry", "MAP.transformMapEntry(key, value, ENTRY)"),
];
/// In Kubernetes' CEL these begin the names of functions, such as `sets.contains`.
const LIBRARIES: [&str; 8] =
    ["optional", "strings", "sets", "lists", "math", "base64", "format", "cel"];

pub fn check_names(expression: &IdedExpr, environment: &Env) -> Result<(), InvalidValue> {
    Scope { environment, variables: vec!["self"] }.check(expression)
}

struct Scope<'a> {
    environment: &'a Env,
    variables: Vec<&'a str>,
}

impl<'a> Scope<'a> {
    fn check(&mut self, expression: &'a IdedExpr) -> Result<(), InvalidValue> {
        match &expression.expr {
            Expr::Ident(name) => return self.check_variable(name),
            Expr::Call(call) => self.check_function(call)?,
            Expr::Struct(message) => {
                let cause = format!("there is no type `{}`", message.type_name);
                return Err(invalid(cause, "write a map like {\"key\": 1}"));
            }
            Expr::Comprehension(fold) => {
                self.check(&fold.iter_range)?;
                let outer = self.variables.len();
                self.variables.push(&fold.iter_var);
                self.variables.extend(fold.iter_var2.as_deref());
                self.check(&fold.loop_step)?;
                self.variables.truncate(outer);
                // The other parts are the macro's own.
                return Ok(());
            }
            _ => {}
        }
        sub_exprs(expression).into_iter().try_for_each(|part| self.check(part))
    }

    fn check_variable(&self, name: &str) -> Result<(), InvalidValue> {
        let is_type = self.environment.types().find_type(name).is_some();
        if name.starts_with('@') || name == ".self" || is_type || self.variables.contains(&name) {
            return Ok(());
        }
        let fix = match closest_spelling(name, self.variables.iter().copied()) {
            Some(meant) => format!("did you mean `{meant}`?"),
            None => format!("write self.{name} for a field, or put a string in quotes"),
        };
        Err(invalid(format!("there is no variable `{name}`"), fix))
    }

    fn check_function(&self, call: &CallExpr) -> Result<(), InvalidValue> {
        let name = call.func_name.trim_start_matches('.');
        // Operators, and what macros expand to.
        if !name.starts_with(char::is_alphabetic) || name.contains('@') {
            return Ok(());
        }
        if let Some(Expr::Ident(library)) = call.target.as_ref().map(|target| &target.expr)
            && LIBRARIES.contains(&library.as_str())
            && !self.variables.contains(&library.as_str())
        {
            let cause = format!("`{library}.{name}` is not supported");
            return Err(invalid(cause, "use CEL's standard functions and its string functions"));
        }
        let Some(function) = self.environment.function(name) else {
            return Err(unknown_function(name));
        };
        let is_method = call.target.is_some();
        let count = call.args.len() + usize::from(is_method);
        let forms =
            function.overloads().map(|form| (form.is_member_function(), form.arg_types().len()));
        let forms = Vec::from_iter(forms);
        let Some(&(takes_receiver, wanted)) =
            forms.first().filter(|_| !forms.contains(&(is_method, count)))
        else {
            return Ok(());
        };
        let receiver = if takes_receiver { "VALUE." } else { "" };
        let arguments = vec!["ARGUMENT"; wanted.saturating_sub(takes_receiver.into())].join(", ");
        let fix = format!("write it like {receiver}{name}({arguments})");
        Err(invalid(format!("`{name}` cannot be called in this way"), fix))
    }
}

fn unknown_function(name: &str) -> InvalidValue {
    if let Some((_, usage)) = MACROS.iter().find(|(known, _)| *known == name) {
        return invalid(format!("`{name}` cannot be called in this way"), format!("write {usage}"));
    }
    let fix =
        closest_spelling(name, COMMON_FUNCTIONS).map(|meant| format!("did you mean `{meant}`?"));
    invalid(format!("there is no function `{name}`"), fix.unwrap_or_else(|| EXAMPLE.to_owned()))
}
