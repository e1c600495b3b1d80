//! The built-in cluster: a small API under the real `kube::Client`, and actors that play the rest.
//!
//! The simulator uses raw JSON and imports nothing from the rest of the crate, so that a mistake in
//! the product is not repeated here. On a current-thread runtime with a paused clock, the same seed
//! gives the same run. Controls that only tests need are in tests/sim-controls.

pub mod actors;
pub mod api;
pub mod clock;
pub mod cluster;
pub mod hooks;
pub mod json;
pub mod kinds;
mod lost_write;
pub mod network;
pub mod outages;
pub mod programs;
pub mod request_failures;
pub mod setup;

mod simulator;
pub mod transport;

pub use self::simulator::Simulator;
