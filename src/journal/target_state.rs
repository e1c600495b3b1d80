//! What a target stores in a round's plan or in a request. The journal does not know what it means.

use std::any::Any;
use std::sync::{Arc, OnceLock};

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

/// The fields of a journal entry itself. A target's fields are stored beside them.
const ENTRY_FIELDS: [&str; 4] = ["seq", "at", "round", "event"];

/// JSON fields, which each target writes and reads through serde types of its own.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(from = "Map<String, Value>")]
pub struct TargetState(Arc<Contents>);

#[derive(Debug, Default, Serialize)]
#[serde(transparent)]
struct Contents {
    fields: Map<String, Value>,
    #[serde(skip)]
    parsed: ParsedValues,
}

/// A list with one value of each type that has been asked for. It only grows, so it can lend them out.
#[derive(Debug, Default)]
struct ParsedValues(OnceLock<(Box<dyn Any + Send + Sync>, Box<ParsedValues>)>);

impl TargetState {
    pub fn new(state: &impl Serialize) -> Self {
        Self::default().with(state)
    }

    /// A copy that also has the fields of the struct `state`.
    pub fn with(&self, state: &impl Serialize) -> Self {
        let mut fields = self.0.fields.clone();
        if let Ok(Value::Object(added)) = serde_json::to_value(state) {
            fields.extend(added);
        }
        Self::from(fields)
    }

    /// The fields as a `T`, or its default if they do not fit. Only the first call parses them.
    pub fn get<T: DeserializeOwned + Default + Any + Send + Sync>(&self) -> &T {
        let parse = || T::deserialize(&self.0.fields).unwrap_or_default();
        let mut list = &self.0.parsed;
        loop {
            let (value, rest) = list.0.get_or_init(|| (Box::new(parse()), Box::default()));
            match value.downcast_ref() {
                Some(value) => return value,
                None => list = rest,
            }
        }
    }
}

impl PartialEq for TargetState {
    fn eq(&self, other: &Self) -> bool {
        self.0.fields == other.0.fields
    }
}

impl From<Map<String, Value>> for TargetState {
    fn from(mut fields: Map<String, Value>) -> Self {
        // Anyone can edit an annotation, and it is copied into the journal.
        fields.retain(|name, _| !ENTRY_FIELDS.contains(&name.as_str()));
        Self(Arc::new(Contents { fields, parsed: ParsedValues::default() }))
    }
}
