//! The entries of `notify`.

use std::collections::BTreeSet;
use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{As, VariableName, choice_schema, parse_choice, text_value};

#[derive(Debug, Clone, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Webhook {
    /// The environment variable that holds the webhook's URL.
    #[serde(with = "As::<VariableName>")]
    pub url_from: String,
    /// The body that the receiver expects.
    #[serde(default)]
    pub format: WebhookFormat,
    /// The events to post. If left out: all but `failure`.
    #[serde(default, with = "As::<Option<Vec<EventName>>>")]
    on: Option<Vec<String>>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum WebhookFormat {
    #[default]
    Json,
    Slack,
}

const EVENTS: [&str; 5] = ["start", "rollback", "round", "failure", "verdict"];

text_value!(EventName: String, |text| parse_choice(text, &EVENTS).map(str::to_owned), Clone::clone, choice_schema(&EVENTS));

impl Webhook {
    pub fn wants_event(&self, event: &str) -> bool {
        self.on.as_ref().map_or(event != "failure", |on| on.iter().any(|name| name == event))
    }
}

/// This spelling is stored, so it never changes.
impl fmt::Display for Webhook {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} ({})", self.url_from, format!("{:?}", self.format).to_lowercase())?;
        let events = BTreeSet::from_iter(self.on.iter().flatten());
        events.iter().try_for_each(|event| write!(f, " {event}"))
    }
}
