//! The one place that turns a path into text, and text into documents.

mod documents;
mod json_text;
mod read;

pub use self::documents::*;
pub use self::json_text::documents_as_json;
pub use self::read::*;
