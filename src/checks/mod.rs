//! What must hold for a drill to pass. A kind of check is one folder, and one line of `CHECKS`.
//!
//! The checks that end a leg, such as whether it completed, are steps of the drill: see `drill::step`.

pub mod audit;
pub mod available;
pub mod built_in;
mod canaries;
mod check;
mod command;
pub mod consistency;
mod ignore;
mod memory;
mod observer;
mod patient_call;
pub mod prometheus;
pub mod restored;
mod undisturbed;
mod wording;
mod writable;

pub use self::check::*;
pub use self::ignore::*;
pub use self::memory::*;
pub use self::observer::*;
pub use self::patient_call::*;
pub use self::wording::*;
use crate::journal::CheckId;

pub static CHECKS: &[&CheckKind] = &[
    &consistency::KIND,
    &restored::KIND,
    &writable::KIND,
    &undisturbed::KIND,
    &canaries::KIND,
    &available::KIND,
    &command::KIND,
    &prometheus::PROMQL,
    &prometheus::ALERTS,
    &audit::KIND,
];

/// The file of the output folder in which this check lists all that it found, if it has one.
pub fn details_file(check: &CheckId) -> Option<&'static str> {
    match check.id().as_str() {
        restored::ID => Some(restored::DETAILS_FILE),
        writable::ID => Some(writable::DETAILS_FILE),
        _ => None,
    }
}
