//! What is judged once a round is over. To add a check, write a file that implements `Check`, and list
//! it here. Reports show the results in this order.
//!
//! The checks that end a leg, such as whether it completed, are steps of the drill: see `drill::step`.

pub mod audit;
pub mod budgets;
mod check;
mod faults;
pub mod not_aborted;
mod recreate;
mod rollback_point;
mod timely;

pub use self::check::*;

pub static CHECKS: &[CheckKind] = &[
    CheckKind::of::<audit::Audit>(),
    CheckKind::of::<not_aborted::NotAborted>(),
    CheckKind::of::<rollback_point::RollbackPoint>(),
    CheckKind::of::<faults::FaultsProven>(),
    CheckKind::of::<timely::Timely>(),
    CheckKind::of::<budgets::Budgets>(),
    CheckKind::of::<recreate::Recreate>(),
];
