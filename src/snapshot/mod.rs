//! What is known of the cluster: the sources that are read, and the objects in them.

mod cache;
mod source;
mod source_objects;

pub use self::cache::*;
pub use self::source::*;
