//! The health of the workloads and static pods of kube-system, such as CoreDNS and the schedulers.

mod component;
mod rule;
mod sources;

pub use self::rule::*;
pub use self::sources::*;
