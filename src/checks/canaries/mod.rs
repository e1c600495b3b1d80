//! `canaries`: objects that are made, changed and deleted all through a round.

mod check;
mod churn;
mod client;
mod fields;
mod first_canaries;
mod judge;
mod ledger;
mod manifest;
mod manifest_files;
mod observer;
mod progress;
mod stop;

pub use self::check::KIND;
