//! The types of value in a drill file, such as a timeout or an image.

use std::borrow::Cow;
use std::collections::BTreeMap;

use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_json::{Value, json};

use super::any_of;

/// How one type of value is parsed, stored and shown in the schema. A key names its type with
/// `#[serde(with = "As::<Type>")]`. `Option<Type>` may be left out, and `Vec<Type>` is one value or a list.
pub trait ValueType {
    type Value;
    fn read<'de, D: Deserializer<'de>>(from: D) -> Result<Self::Value, D::Error>;
    /// A released spelling never changes, because a resumed run is compared with it.
    fn to_stored_json(value: &Self::Value) -> Value;
    fn schema() -> Value;
}

/// Declares a `ValueType` that is written as one text, from its parser, its stored form and its schema.
macro_rules! text_value {
    ($(#[$doc:meta])* $name:ident: $value:ty, $parse:expr, $stored:expr, $schema:expr) => {
        $(#[$doc])*
        pub struct $name;

        impl $crate::config::ValueType for $name {
            type Value = $value;
            fn read<'de, D: serde::Deserializer<'de>>(from: D) -> Result<$value, D::Error> {
                let text = <String as serde::Deserialize>::deserialize(from)?;
                $parse(text.trim()).map_err($crate::config::InvalidValue::into_serde)
            }
            fn to_stored_json(value: &$value) -> serde_json::Value {
                serde_json::json!($stored(value))
            }
            fn schema() -> serde_json::Value {
                $schema
            }
        }
    };
}

pub(crate) use text_value;

/// Connects a `ValueType` to serde and schemars.
pub struct As<T: ValueType>(pub T::Value);

impl<T: ValueType> As<T> {
    pub fn deserialize<'de, D: Deserializer<'de>>(from: D) -> Result<T::Value, D::Error> {
        T::read(from)
    }

    pub fn serialize<S: Serializer>(value: &T::Value, to: S) -> Result<S::Ok, S::Error> {
        T::to_stored_json(value).serialize(to)
    }
}

impl<'de, T: ValueType> Deserialize<'de> for As<T> {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        T::read(from).map(Self)
    }
}

impl<T: ValueType> JsonSchema for As<T> {
    fn schema_name() -> Cow<'static, str> {
        std::any::type_name::<T>().into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        T::schema().try_into().unwrap_or_default()
    }
}

impl<T: ValueType> ValueType for Option<T> {
    type Value = Option<T::Value>;

    fn read<'de, D: Deserializer<'de>>(from: D) -> Result<Self::Value, D::Error> {
        T::read(from).map(Some)
    }

    fn to_stored_json(value: &Self::Value) -> Value {
        value.as_ref().map(T::to_stored_json).unwrap_or_default()
    }

    fn schema() -> Value {
        T::schema()
    }
}

impl<T: ValueType> ValueType for Vec<T> {
    type Value = Vec<T::Value>;

    fn read<'de, D: Deserializer<'de>>(from: D) -> Result<Self::Value, D::Error> {
        let OneOrMore(items) = OneOrMore::<As<T>>::deserialize(from)?;
        Ok(items.into_iter().map(|item| item.0).collect())
    }

    fn to_stored_json(value: &Self::Value) -> Value {
        value.iter().map(T::to_stored_json).collect()
    }

    fn schema() -> Value {
        any_of([T::schema(), json!({"type": "array", "items": T::schema()})])
    }
}

impl<T: ValueType> ValueType for BTreeMap<String, T> {
    type Value = BTreeMap<String, T::Value>;

    fn read<'de, D: Deserializer<'de>>(from: D) -> Result<Self::Value, D::Error> {
        let entries = BTreeMap::<String, As<T>>::deserialize(from)?;
        Ok(entries.into_iter().map(|(key, value)| (key, value.0)).collect())
    }

    fn to_stored_json(entries: &Self::Value) -> Value {
        entries.iter().map(|(key, value)| (key.clone(), T::to_stored_json(value))).collect()
    }

    fn schema() -> Value {
        json!({"type": "object", "additionalProperties": T::schema()})
    }
}

/// `Field` reads a newtype as a list, or as a single value in place of a list of one.
#[derive(Deserialize)]
struct OneOrMore<T>(Vec<T>);
