//! What all objects have in common.

use std::any::Any;
use std::collections::BTreeMap;
use std::fmt::Debug;

use dyn_clone::DynClone;
use jiff::Timestamp;
use serde::{Deserialize, Deserializer};

/// Go writes an empty list, map or time as `null`.
pub fn nullable<'de, D: Deserializer<'de>, T: Deserialize<'de> + Default>(
    from: D,
) -> Result<T, D::Error> {
    Ok(Option::deserialize(from)?.unwrap_or_default())
}

pub fn lenient_time<'de, D: Deserializer<'de>>(from: D) -> Result<Option<Timestamp>, D::Error> {
    Ok(Option::<String>::deserialize(from)?.and_then(|text| text.parse().ok()))
}

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Metadata {
    pub name: String,
    pub namespace: String,
    pub uid: String,
    pub resource_version: String,
    pub generation: i64,
    #[serde(deserialize_with = "lenient_time")]
    pub creation_timestamp: Option<Timestamp>,
    #[serde(deserialize_with = "lenient_time")]
    pub deletion_timestamp: Option<Timestamp>,
    #[serde(deserialize_with = "nullable")]
    pub labels: BTreeMap<String, String>,
    #[serde(deserialize_with = "nullable")]
    pub annotations: BTreeMap<String, String>,
    #[serde(deserialize_with = "nullable")]
    pub owner_references: Vec<OwnerReference>,
    /// The whole object as JSON, for the kinds that are saved with a report.
    #[serde(skip)]
    pub json: Option<Box<str>>,
}

/// The resource version as a number, if it is one. A larger number is newer.
pub fn parse_resource_version(resource_version: &str) -> Option<u64> {
    resource_version.parse().ok()
}

impl Metadata {
    pub fn version(&self) -> Option<u64> {
        parse_resource_version(&self.resource_version)
    }

    pub fn no_newer_than(&self, resource_version: &str) -> bool {
        self.version().is_some() && self.version() <= parse_resource_version(resource_version)
    }

    pub fn annotation(&self, key: &str) -> Option<&str> {
        self.annotations.get(key).map(String::as_str)
    }

    pub fn label(&self, key: &str) -> Option<&str> {
        self.labels.get(key).map(String::as_str)
    }
}

#[derive(Debug, Clone, Default, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[serde(default)]
pub struct OwnerReference {
    pub kind: String,
    pub name: String,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct MetadataWithManagers {
    #[serde(flatten)]
    pub meta: Metadata,
    #[serde(deserialize_with = "nullable")]
    pub managed_fields: Vec<ManagedFields>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct ManagedFields {
    pub manager: String,
    pub fields_v1: serde_json::Value,
    #[serde(deserialize_with = "lenient_time")]
    pub time: Option<Timestamp>,
}

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default)]
pub struct MetadataOnly {
    pub metadata: Metadata,
}

/// An object that was parsed into one of our types.
pub trait TypedObject: Any + Debug + DynClone + Send + Sync {
    fn meta(&self) -> &Metadata;
    fn meta_mut(&mut self) -> &mut Metadata;
}

pub type Object = Box<dyn TypedObject>;

dyn_clone::clone_trait_object!(TypedObject);

impl dyn TypedObject {
    pub fn as_type<T: TypedObject>(&self) -> Option<&T> {
        (self as &dyn Any).downcast_ref()
    }

    pub fn as_type_mut<T: TypedObject>(&mut self) -> Option<&mut T> {
        (self as &mut dyn Any).downcast_mut()
    }
}

/// Implements `TypedObject` for structs that have a field `metadata`.
macro_rules! typed_objects {
    ($($kind:ty),*) => {$(
        impl $crate::cluster::objects::TypedObject for $kind {
            fn meta(&self) -> &$crate::cluster::objects::Metadata {
                &self.metadata
            }

            fn meta_mut(&mut self) -> &mut $crate::cluster::objects::Metadata {
                &mut self.metadata
            }
        }
    )*};
}
pub(crate) use typed_objects;

typed_objects!(MetadataOnly);
