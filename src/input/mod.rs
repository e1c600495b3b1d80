//! The one place that turns a path into text, and text into documents.

mod documents;
mod read;

pub use self::documents::*;
pub use self::read::*;
