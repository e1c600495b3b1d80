//! The fields of Kubernetes objects that a drill reads. Everything else is dropped while parsing.

mod collection;
mod conditions;
mod field_managers;
mod metadata;
mod namespaces;
mod node;
mod node_summary;
mod own;
mod pod;
mod reference;
mod rendered;
mod spec_change;
mod system_pod;
mod template;
mod workload;

pub use self::collection::*;
pub use self::conditions::*;
pub use self::field_managers::*;
pub use self::metadata::*;
pub use self::namespaces::*;
pub use self::node::*;
pub use self::node_summary::*;
pub use self::own::*;
pub use self::pod::*;
pub use self::reference::*;
pub use self::rendered::*;
pub use self::spec_change::*;
pub use self::system_pod::*;
pub use self::template::*;
pub use self::workload::*;
