//! Reads a document by the table of keys, so that every refusal has a place and a key.

use super::{
    error::{Problem, Slip, closest, slip},
    keys::{self, Absent, Key},
    tree::{Node, Value},
};

/// One value of the document.
#[derive(Clone)]
pub(super) struct Field<'a> {
    node: &'a Node,
    path: String,
    keys: &'static [Key],
}

/// A mapping that has only known keys.
pub(super) struct Section<'a>(Field<'a>);

impl<'a> Field<'a> {
    pub fn root(node: &'a Node) -> Self {
        Self { node, path: String::new(), keys: keys::DRILL }
    }

    pub fn refuse(&self, cause: impl Into<String>, fix: impl Into<String>) -> Problem {
        self.locate(slip(cause, fix))
    }

    fn locate(&self, slip: Slip) -> Problem {
        slip.at(self.node.origin, &self.path)
    }

    fn expected(&self, wanted: &str, fix: impl Into<String>) -> Problem {
        let found = match self.node.value {
            Value::Null => "no value",
            Value::Text(_) => "a single value",
            Value::List(_) => "a list",
            Value::Map(_) => "a mapping",
        };
        self.refuse(format!("expected {wanted}, but found {found}"), fix)
    }

    pub fn is_mapping(&self) -> bool {
        matches!(self.node.value, Value::Map(_))
    }

    /// The text as written, outer spaces included.
    pub fn verbatim(&self) -> Result<&'a str, Problem> {
        let fix = match &self.node.value {
            Value::Text(text) => return Ok(text),
            Value::Null => "give it one, or remove it",
            Value::List(_) => "give one value, without brackets or a dash",
            Value::Map(_) => "put text that has braces or `: ` in quotes",
        };
        Err(self.expected("a single value", fix))
    }

    pub fn parse<T>(&self, parser: impl FnOnce(&str) -> Result<T, Slip>) -> Result<T, Problem> {
        parser(self.verbatim()?.trim()).map_err(|slip| self.locate(slip))
    }

    pub fn list(&self) -> Result<Vec<Field<'a>>, Problem> {
        let Value::List(items) = &self.node.value else {
            return Err(self.expected("a list", "start each entry with `- `, or remove the key"));
        };
        let item = |(i, node)| Field { node, path: format!("{}[{i}]", self.path), keys: self.keys };
        Ok(items.iter().enumerate().map(item).collect())
    }

    /// A list, or a single value in place of a list of one.
    pub fn one_or_more(&self) -> Result<Vec<Field<'a>>, Problem> {
        if matches!(self.node.value, Value::List(_)) { self.list() } else { Ok(vec![self.clone()]) }
    }

    /// The entries of a mapping whose keys are the user's own.
    pub fn entries(&self, fix: &str) -> Result<Vec<(&'a str, Field<'a>)>, Problem> {
        let Value::Map(entries) = &self.node.value else {
            return Err(self.expected("a mapping", fix));
        };
        Ok(entries.iter().map(|(name, node)| (name.as_str(), self.child(name, node))).collect())
    }

    pub fn section(&self) -> Result<Section<'a>, Problem> {
        let names = || self.keys.iter().map(|key| key.name);
        let known = names().collect::<Vec<_>>().join(", ");
        let fix = match self.path.as_str() {
            "" => format!("a drill file has lines of `key: value`; its keys are {known}"),
            "reboots" => "write `reboots: {}` for the defaults, indent its keys below it, \
                          or remove it for no reboots"
                .into(),
            _ => format!("indent its keys ({known}) below it, or remove it"),
        };
        for (name, field) in self.entries(&fix)? {
            if names().any(|known| known == name) {
                continue;
            }
            let homes = keys::homes(name, keys::DRILL);
            let fix = match (closest(name, names()), homes.is_empty()) {
                _ if name.contains('\u{a0}') => "replace the no-break spaces (U+00A0)".into(),
                (Some(meant), true) => format!("did you mean `{meant}`?"),
                (Some(meant), false) => {
                    format!("did you mean `{meant}`, or {}?", homes.join(" or "))
                }
                (None, false) => {
                    format!("check the indentation: it belongs at {}", homes.join(" or "))
                }
                (None, true) if name.contains([':', '=']) => {
                    "write `key: value`, with a space".into()
                }
                (None, true) => format!("the keys here are {known}"),
            };
            return Err(field.refuse("unknown key", fix));
        }
        Ok(Section(self.clone()))
    }

    pub fn get(&self, name: &str) -> Option<Field<'a>> {
        self.node.get(name).map(|node| self.child(name, node))
    }

    fn key(&self, name: &str) -> Option<&'static Key> {
        self.keys.iter().find(|key| key.name == name)
    }

    fn child(&self, name: &str, node: &'a Node) -> Field<'a> {
        let path = if self.path.is_empty() { name.into() } else { format!("{}.{name}", self.path) };
        Field { node, path, keys: self.key(name).map_or(&[], |key| key.shape.keys()) }
    }
}

impl<'a> Section<'a> {
    pub fn get(&self, name: &str) -> Option<Field<'a>> {
        self.0.get(name)
    }

    pub fn require(&self, name: &str) -> Result<Field<'a>, Problem> {
        self.get(name).ok_or_else(|| {
            let about = self.0.key(name).map_or("", |key| key.about);
            self.0.refuse(format!("`{name}` is missing"), format!("add it. {about}"))
        })
    }

    /// The key's value, or else its default. Without either it is refused.
    pub fn value<T>(
        &self,
        name: &str,
        parser: impl FnOnce(&str) -> Result<T, Slip>,
    ) -> Result<T, Problem> {
        match (self.get(name), self.0.key(name).map(|key| &key.absent)) {
            (None, Some(Absent::Default(text))) => parser(text).map_err(|slip| self.0.locate(slip)),
            _ => self.require(name)?.parse(parser),
        }
    }

    pub fn optional<T>(
        &self,
        name: &str,
        parser: impl FnOnce(&str) -> Result<T, Slip>,
    ) -> Result<Option<T>, Problem> {
        self.get(name).map(|field| field.parse(parser)).transpose()
    }

    pub fn section(&self, name: &str) -> Result<Option<Section<'a>>, Problem> {
        self.get(name).map(|field| field.section()).transpose()
    }

    /// A list of sections, empty if the key is left out.
    pub fn sections(&self, name: &str) -> Result<Vec<Section<'a>>, Problem> {
        let Some(field) = self.get(name) else { return Ok(Vec::new()) };
        field.list()?.iter().map(Field::section).collect()
    }

    /// Points at the key if it is there, and else at the section.
    pub fn refuse(&self, name: &str, cause: impl Into<String>, fix: impl Into<String>) -> Problem {
        self.get(name).as_ref().unwrap_or(&self.0).refuse(cause, fix)
    }
}
