//! What tests need of the simulator, and the shipped binary does not: a record of what really happened,
//! and the means to disturb a cluster on cue.

mod actors;
mod admission;
mod condition;
mod hooks;
mod mishap;
mod recorder;
mod sim;
mod truth;

pub use self::actors::Actors;
pub use self::mishap::Mishap;
pub use self::sim::Sim;
pub use self::truth::*;
