//! Takes secrets out of text from the cluster or a program, once, where that text enters.
//!
//! Nothing redacts again on the way out. A field of the type `Redacted` shows that its text has been here.

mod assignments;
pub mod keyed_hash;
mod known_values;
mod names;
mod object;
mod shapes;
mod spellings;
mod text;

pub use self::known_values::{
    remember, remember_arguments, remember_container, remember_environment, remember_named_secrets,
    remember_secret_object, remember_variable,
};
pub use self::object::{RedactedObject, redact_values};
pub use self::text::Redacted;
