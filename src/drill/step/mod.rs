//! The next thing to do in a round. It follows from the journal and the snapshot alone, so a resumed
//! run takes the same path as one that never stopped.
//!
//! `between_rounds.rs` starts a round. `decide.rs` takes it from there, and decides when to roll back.

mod between_rounds;
mod conclude;
mod converge;
mod decide;
mod faults_alone;
mod first_fault;
mod give_up;
mod help;
mod hold;
mod hold_action;
mod inputs;
mod program;
mod request;
mod settle;

pub use self::between_rounds::*;
pub use self::hold_action::HoldAction;
pub use self::inputs::*;
