//! The drill file: parsed, then validated into types that cannot hold a bad value.

mod model;

pub use model::*;
