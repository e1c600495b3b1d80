//! Uses the cluster on its new version, as `rollback.hold` asks.

mod carry_out;
mod replace_pods;
mod rewrite;

pub use self::carry_out::carry_out;
