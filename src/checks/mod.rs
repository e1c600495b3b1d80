//! What is judged once a round is over. To add a check, write a file that implements `Check`, and list
//! it here. Reports show the results in this order.
//!
//! The checks that end a leg, such as whether it completed, are steps of the drill: see `drill::step`.

pub mod audit;
mod available;
pub mod budgets;
mod check;
mod command;
pub mod consistency;
mod faults;
mod listed;
mod listed_result;
pub mod not_aborted;
mod output_difference;
pub mod prometheus;
mod recreate;
pub mod restored;
pub mod rollback_point;
mod rollback_unaided;
mod schedule;
mod timely;

pub use self::check::*;
pub use self::listed::*;
pub use self::listed_result::*;

/// The kinds that a drill file can list under `checks`.
pub static LISTED_CHECKS: &[ListedKind] = &[
    ListedKind::of::<consistency::Consistency>("consistency"),
    ListedKind::of::<restored::Restored>("restored"),
    ListedKind::of::<available::Available>("available"),
    ListedKind::of::<command::CommandCheck>("command"),
    ListedKind::of::<prometheus::PromQl>("promql"),
    ListedKind::of::<prometheus::Alerts>("alerts"),
];

pub static CHECKS: &[CheckKind] = &[
    CheckKind::of::<audit::Audit>(),
    CheckKind::of::<not_aborted::NotAborted>(),
    CheckKind::of::<rollback_point::RollbackPoint>(),
    CheckKind::of::<rollback_unaided::RollbackUnaided>(),
    CheckKind::of::<schedule::ScheduleFollowed>(),
    CheckKind::of::<faults::FaultsProven>(),
    CheckKind::of::<timely::Timely>(),
    CheckKind::of::<budgets::Budgets>(),
    CheckKind::of::<recreate::Recreate>(),
];
