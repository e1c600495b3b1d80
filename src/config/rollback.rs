//! The `rollback` section.

use std::fmt;

use schemars::JsonSchema;
use serde::de::value::MapAccessDeserializer;
use serde::de::{MapAccess, Visitor};
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::{Value, json};

use super::{
    As, Field, HoldSettings, InvalidValue, KeyError, NonEmptyText, ValueType, any_of,
    choice_schema, closest_spelling, invalid_text, on, parse_choice, parse_percent, pattern_schema,
    schema_of, text_value,
};

#[derive(Debug, Clone, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct RollbackSettings {
    /// 1% to 100%, random, sweep, or {operator: NAME}.
    #[serde(default, with = "As::<Option<RollbackAt>>")]
    pub at: Option<RollbackAt>,
    /// Waives the cluster's preconditions for the rollback.
    #[serde(default = "on")]
    pub force: bool,
    /// Rolls back as soon as a probe exceeds its budget, or a listed check fails.
    #[serde(default)]
    pub on_budget_breach: bool,
    /// Stays on the new version first. It needs `at: 100%`.
    #[serde(default, with = "As::<Option<HoldSettings>>")]
    pub hold: Option<HoldSettings>,
    /// With `upgrade`, upgrades again to the end, once the rollback has been judged.
    #[serde(default, with = "As::<Option<NextLeg>>")]
    pub then: Option<String>,
}

text_value!(NextLeg: String, |text| parse_choice(text, &["upgrade"]).map(str::to_owned), Clone::clone, choice_schema(&["upgrade"]));

impl Default for RollbackSettings {
    fn default() -> Self {
        Self { at: None, force: on(), on_budget_breach: false, hold: None, then: None }
    }
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum RollbackAt {
    /// 1 to 100.
    Percent(u8),
    Random,
    /// Once the component with this full name is updated.
    Component(String),
    Sweep,
}

impl RollbackSettings {
    pub(super) fn validate(
        &self,
        section: &Field,
        repeats: bool,
        has_budget: bool,
    ) -> Result<(), KeyError> {
        if self.hold.is_some() && self.at != Some(RollbackAt::Percent(100)) {
            let cause = "only an upgrade that has completed can be held";
            Err(section.key("hold").refuse(cause, "write `at: 100%`, or remove `hold`"))
        } else if self.then.is_some() && self.at.is_none() {
            let cause = "`then` follows a rollback, and the drill plans none";
            Err(section.key("then").refuse(cause, "add `at: 100%`, or remove `then`"))
        } else if self.at.is_none() && !self.on_budget_breach {
            let fix = "add `at: 50%` or `onBudgetBreach: true`, or remove `rollback`";
            Err(section.key("at").refuse("no key says when to roll back", fix))
        } else if self.at == Some(RollbackAt::Sweep) && !repeats {
            let cause = "`sweep` takes one rollback point a round, and there is no `repeat`";
            Err(section.key("at").refuse(cause, "add `repeat: {times: 10}`, or give one point"))
        } else if self.on_budget_breach && !has_budget {
            let fix = "give one, like `probes: [{name: kube-api, budget: 15s}]`";
            Err(section.key("onBudgetBreach").refuse("no probe has a budget to breach", fix))
        } else {
            Ok(())
        }
    }
}

const WORDS: [&str; 2] = ["random", "sweep"];

#[derive(Deserialize, JsonSchema)]
struct RollbackAtOperator {
    /// Rolls back once this operator or workload is updated.
    #[serde(with = "As::<NonEmptyText>")]
    operator: String,
}

impl ValueType for RollbackAt {
    type Value = Self;

    fn read<'de, D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        from.deserialize_any(RollbackAtVisitor)
    }

    fn to_stored_json(at: &Self) -> Value {
        match at {
            Self::Percent(percent) => format!("{percent}%").into(),
            Self::Component(name) => format!("{{operator: {name}}}").into(),
            Self::Random => "random".into(),
            Self::Sweep => "sweep".into(),
        }
    }

    fn schema() -> Value {
        let number = json!({"type": "integer", "minimum": 1, "maximum": 100});
        let text = pattern_schema(r"(100|[1-9][0-9]?)(\.0)?\s*%?");
        any_of([number, text, choice_schema(&WORDS), schema_of::<RollbackAtOperator>()])
    }
}

struct RollbackAtVisitor;

impl<'de> Visitor<'de> for RollbackAtVisitor {
    type Value = RollbackAt;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("one rollback point")
    }

    fn visit_map<A: MapAccess<'de>>(self, map: A) -> Result<RollbackAt, A::Error> {
        RollbackAtOperator::deserialize(MapAccessDeserializer::new(map))
            .map(|component| RollbackAt::Component(component.operator))
    }

    fn visit_str<E: serde::de::Error>(self, text: &str) -> Result<RollbackAt, E> {
        let text = text.trim();
        let fix = match (parse_choice(text, &WORDS), closest_spelling(text, WORDS)) {
            (Ok("random"), _) => return Ok(RollbackAt::Random),
            (Ok(_), _) => return Ok(RollbackAt::Sweep),
            _ if !text.starts_with(char::is_alphabetic) => {
                return parse_percent(text)
                    .map(RollbackAt::Percent)
                    .map_err(InvalidValue::into_serde);
            }
            (_, Some(meant)) => format!("did you mean `{meant}`?"),
            (_, None) => format!("write 1% to 100%, random, sweep, or `{{operator: {text}}}`"),
        };
        Err(invalid_text(text, "is not a rollback point", fix).into_serde())
    }
}
