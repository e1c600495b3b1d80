//! What is known of the cluster: the sources that are read, and the objects in them.

mod cache;
mod health_index;
mod memo;
mod shared_source;
mod source;
mod source_objects;

pub use self::cache::*;
pub use self::health_index::*;
pub use self::shared_source::SharedSource;
pub use self::source::*;
